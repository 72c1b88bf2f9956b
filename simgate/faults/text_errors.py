"""Put the errors of a typist or of a speech recogniser into a text.

Each letter or word draws its own numbers, whatever the rate. So a higher rate only adds errors to those of a lower one.
"""

import re

import numpy as np

_KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")

_SOUND_ALIKE = (
    "to two too, for four, one won, eight ate, the a, in and, on an, of off, it at, into onto, then than, by buy, "
    "there their, here hear, right write, left lift, up app, down town, top tap, back bag, front fund, side sight, "
    "near knee, over offer, middle metal, red read, blue blew, green grin, grey grade, white wide, yellow hello, "
    "pick peak, place plays, put foot, push bush, pull pool, press dress, open oven, close clothes, turn torn, "
    "move moon, go though, get gate, take tape, grab crab, grasp grass, hold old, drop drip, reach rich, slide slight, "
    "stack stock, pour poor, wipe ripe, sweep sleep, insert assert, fetch fish, carry curry, bring ring, walk wok, "
    "ball bowl, block black, box books, cube tube, cup cap, mug mud, bin been, peg pig, hole whole, door drawer, "
    "key tea, plate played, part park, table cable, shelf self, handle candle, button mutton, window widow, "
    "wall wool, goal gold, load lode, aisle isle, pan pen, lid lead, tray train, bottle battle, nut not, puck pack"
)
"""Groups of words that a recogniser may take for one another."""
_FILLERS = ("uh", "um", "the", "and")


def _keyboard_neighbours() -> dict[str, str]:
    """Return the keys that touch each letter on a QWERTY keyboard, where each row starts right of the one above."""
    letters = {(row, column): key for row, keys in enumerate(_KEYBOARD_ROWS) for column, key in enumerate(keys)}
    steps = ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
    return {
        key: "".join(letters.get((row + down, column + right), "") for down, right in steps)
        for (row, column), key in letters.items()
    }


_NEIGHBOURS = _keyboard_neighbours()
_CONFUSIONS = {
    word: [other for other in group.split() if other != word]
    for group in _SOUND_ALIKE.split(",")
    for word in group.split()
}


def mistype(text: str, share: float, rng: np.random.Generator) -> str:
    """Return the text with each letter mistyped by the chance `share`."""
    typed = list(text)
    for index, (chance, kind, choice) in enumerate(rng.random((len(text), 3))):
        letter = text[index]
        if chance >= share or not letter.isalpha():
            continue
        neighbours = _NEIGHBOURS.get(letter.lower())
        can_trade_places = index > 0 and typed[index - 1].isalpha() and typed[index - 1] != letter
        if kind < 0.4 and neighbours:
            neighbour = neighbours[int(choice * len(neighbours))]
            typed[index] = neighbour.upper() if letter.isupper() else neighbour
        elif kind < 0.6 and can_trade_places:
            typed[index] = typed[index - 1]
            typed[index - 1] = letter
        elif kind < 0.8:
            typed[index] = ""
        else:
            typed[index] = 2 * letter
    return "".join(typed)


def mishear(text: str, share: float, rng: np.random.Generator) -> str:
    """Return the text as a transcript, with each word wrong by the chance `share`."""
    words = re.findall(r"-?\d+(?:[.,]\d+)*(?!\w)|\w+(?:'\w+)*", text.lower())
    heard = []
    for word, (chance, kind, choice) in zip(words, rng.random((len(words), 3)), strict=True):
        if chance >= share:
            heard.append(word)
        elif kind < 0.7 and word in _CONFUSIONS:
            heard.append(_CONFUSIONS[word][int(choice * len(_CONFUSIONS[word]))])
        elif kind < 0.7 and word.isascii() and word.isalpha():
            heard.append(word[:-1] if word.endswith("s") and len(word) > 1 else word + "s")
        elif kind >= 0.9:
            heard += [_FILLERS[int(choice * len(_FILLERS))], word]
    return " ".join(heard)

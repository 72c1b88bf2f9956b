"""What torch's random functions give while simgate answers them."""

import pytest
from scipy import stats

from tests.support.devices import gpu_or_skip

pytestmark = pytest.mark.isaac
COUNT = 4000


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def keyed(torch):
    """Provide a function that makes a draw for the episodes with these seeds, from the count of its rows."""
    from simgate.isaac_tasks.seeding.keyed_draws import KeyedDraws, mix  # noqa: TID251

    def call(draw, seeds, env_ids=slice(None)):
        keys = mix(torch.as_tensor(seeds))
        streams_before = torch.get_rng_state()
        with KeyedDraws(keys, env_ids):
            values = draw(torch, len(keys[env_ids]))
        assert torch.equal(torch.get_rng_state(), streams_before)
        return values

    return call


WEIGHTS = [0.2, 0.0, 0.5, 0.3]
WEIGHTED = stats.rv_discrete(values=(range(4), WEIGHTS))
DRAWS = {
    "rand": (lambda torch, n: torch.rand(n, 3, device="cpu"), stats.uniform()),
    "rand of a size": (lambda torch, n: torch.rand(size=(n, 2), dtype=torch.float64), stats.uniform()),
    "rand_like": (lambda torch, n: torch.rand_like(torch.zeros(n, 2, 2)), stats.uniform()),
    "own generator": (lambda torch, n: torch.rand((n,), generator=torch.Generator()), stats.uniform()),
    "uniform_": (lambda torch, n: torch.empty(n).uniform_(-2, 3), stats.uniform(-2, 5)),
    "uniform_ by name": (lambda torch, n: torch.empty(n).uniform_(to=4), stats.uniform(0, 4)),
    "randn": (lambda torch, n: torch.randn((n, 4)), stats.norm()),
    "randn_like": (lambda torch, n: torch.randn_like(torch.zeros(n)), stats.norm()),
    "normal_": (lambda torch, n: torch.empty(n).normal_(mean=1, std=3), stats.norm(1, 3)),
    "normal": (lambda torch, n: torch.normal(mean=torch.full((n, 2), 5.0), std=2.0), stats.norm(5, 2)),
    "normal of a size": (lambda torch, n: torch.normal(5.0, 2.0, size=(n,)), stats.norm(5, 2)),
    "randint": (lambda torch, n: torch.randint(2, 7, (n,)), stats.randint(2, 7)),
    "randint from zero": (lambda torch, n: torch.randint(7, (n, 2), dtype=torch.int32), stats.randint(0, 7)),
    "randint by name": (lambda torch, n: torch.randint(low=-3, high=1, size=(n,)), stats.randint(-3, 1)),
    "randint to a named end": (lambda torch, n: torch.randint(2, high=5, size=(n,)), stats.randint(2, 5)),
    "randint_like": (lambda torch, n: torch.randint_like(torch.zeros(n), 3), stats.randint(0, 3)),
    "bernoulli": (lambda torch, n: torch.bernoulli(torch.full((n,), 0.2)), stats.bernoulli(0.2)),
    "multinomial": (lambda torch, n: torch.multinomial(torch.tensor(WEIGHTS) * 7, n, replacement=True), WEIGHTED),
    "multinomial by row": (lambda torch, n: torch.tensor([WEIGHTS] * n).multinomial(1), WEIGHTED),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_has_torchs_type_and_distribution_and_each_row_follows_its_seed_alone(torch, keyed, name):
    draw, distribution = DRAWS[name]
    values = keyed(draw, range(COUNT))
    stock = draw(torch, COUNT)
    assert (values.shape, values.dtype) == (stock.shape, stock.dtype)
    for share in (0.01, 0.2, 0.5, 0.9):
        quantile = distribution.ppf(share)
        assert (values <= quantile).double().mean() == pytest.approx(distribution.cdf(quantile), abs=0.025)

    assert torch.equal(keyed(draw, [900, 7, 31]), values[[900, 7, 31]])
    assert torch.equal(keyed(draw, [900, 7, 31], torch.tensor([2, 0])), values[[31, 900]])


@pytest.mark.parametrize("name", DRAWS)
def test_a_gpu_draws_what_the_cpu_draws(torch, keyed, name):
    draw, _ = DRAWS[name]
    with torch.device(gpu_or_skip().name):
        on_gpu = keyed(draw, range(COUNT))
    torch.testing.assert_close(on_gpu.cpu(), keyed(draw, range(COUNT)))


def test_neighbouring_seeds_columns_and_draws_are_uncorrelated(torch, keyed):
    values = keyed(lambda torch, n: torch.cat([torch.rand(n, 3), torch.rand(n, 3)], dim=1), range(COUNT))
    correlations = torch.cat([values[1:], values[:-1]], dim=1).T.corrcoef()
    assert (correlations - torch.eye(12)).abs().max() < 0.06


def test_a_draw_for_the_whole_scene_gives_the_chosen_environments_the_same_rows(torch, keyed):
    chosen = torch.tensor([3, 1])
    whole = keyed(lambda torch, n: torch.rand(5)[chosen], range(5), chosen)
    assert torch.equal(whole, keyed(lambda torch, n: torch.rand(n), range(5), chosen))


def test_each_draw_has_its_median_at_the_midpoint(torch):
    from simgate.isaac_tasks.seeding.keyed_draws import MidpointDraws  # noqa: TID251

    for name, (draw, distribution) in DRAWS.items():
        with MidpointDraws():
            values = draw(torch, 3)
        is_tie = name == "randint by name"  # An even count of integers has two medians.
        assert values.double().unique().tolist() == [distribution.median() + is_tie], name

// Sorts and filters each table of scenarios. Without it, the page shows every row.
for (const tools of document.querySelectorAll(".tools")) {
  const section = tools.closest("section"), table = section.querySelector("table"), more = section.querySelector(".more");
  const [search, result, shown] = ["input", "select", "output"].map((name) => tools.querySelector(name));
  let rows = [...table.querySelectorAll("tbody.scenario")], most = 25;

  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const fits = (row) => words.every((word) => row.dataset.words.includes(word)) && [row.dataset.status, ""].includes(result.value);
    const found = rows.filter(fits), visible = new Set(found.slice(0, most));
    for (const row of rows) row.classList.toggle("folded", !visible.has(row));
    shown.value = `${visible.size} of ${rows.length}`;
    more.hidden = found.length <= most;
    more.textContent = `Show all ${found.length}`;
  };
  const reveal = () => {
    const row = rows.find((one) => `#${one.id}` === location.hash);
    if (!row?.classList.contains("folded")) return;
    [search.value, result.value, most] = ["", "", Infinity];
    show();
    row.scrollIntoView();
  };

  for (const button of table.querySelectorAll("[data-sort]")) {
    button.addEventListener("click", () => {
      const key = button.dataset.sort, sign = button.parentNode.ariaSort === "ascending" ? -1 : 1;
      const order = (a, b) => (key === "name" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
      rows = rows.sort((a, b) => sign * order(a.dataset[key], b.dataset[key]));
      for (const cell of table.tHead.rows[0].cells) cell.ariaSort = null;
      button.parentNode.ariaSort = sign > 0 ? "ascending" : "descending";
      table.append(...rows);
      show();
    });
  }
  tools.addEventListener("input", show);
  more.addEventListener("click", () => { most = Infinity; show(); });
  addEventListener("hashchange", reveal);
  tools.hidden = false;
  show();
  reveal();
}

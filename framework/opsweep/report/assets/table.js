// The table of results: filters, sorting, pages, and the detail of one result.

const PAGE = 20;
const STATES = Object.keys(data.states);
const view = { narrowing: [], sort: "state", descending: false, page: 0, rows: [] };

// Figures that are not finite arrive as text. NaN counts as the worst there is.
function figure(value, worst) {
  if (value === null) return null;
  return value === "nan" ? worst : Number(String(value).replace("inf", "Infinity"));
}

const SORT_KEYS = {
  state: (row) => 2 * STATES.indexOf(row.state) + (row.change === "new" ? 0 : 1),
  module: (row) => `${stated(row, "module")} ${stated(row, "suite")}`,
  params: paramsText,
  pcc: (row) => figure(row.pcc, -Infinity),
  floor_pcc: (row) => figure(row.floor_pcc, -Infinity),
  ulp: (row) => figure(row.ulp, Infinity),
  atol: (row) => figure(row.atol, Infinity),
  ms: (row) => figure(row.ms),
};

// With as many digits as it takes to show how far from 1 it is.
function pccText(pcc) {
  if (typeof pcc !== "number" || pcc >= 1) return pcc === null ? "" : String(pcc);
  return pcc.toFixed(Math.min(Math.max(4, Math.ceil(-Math.log10(1 - pcc)) + 1), 12));
}

function searchText(row) {
  row.text ??= [row.id, row.seed, ...pairsOf([...row.facts, ...row.params]).map((pair) => pair.join("=")), data.texts[row.message]]
    .join(" ")
    .toLowerCase();
  return row.text;
}

function refresh() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [state, module] = [$("#state").value, $("#module").value];
  const keyed = data.rows
    .filter((row) => (!state || row.state === state) && (!module || stated(row, "module") === module))
    .filter((row) => view.narrowing.every(({ keeps }) => keeps(row)))
    .filter((row) => words.every((word) => searchText(row).includes(word)))
    .map((row) => [SORT_KEYS[view.sort](row), row]);
  const direction = view.descending ? -1 : 1;
  keyed.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === "string" ? inOrder(a, b) : (a > b) - (a < b));
  });
  view.rows = keyed.map(([, row]) => row);
  $("#chips").replaceChildren(...view.narrowing.map(chip));
  for (const heading of document.querySelectorAll("th[data-sort]")) {
    heading.ariaSort = heading.dataset.sort !== view.sort ? null : view.descending ? "descending" : "ascending";
  }
  showPage(0);
}

function chip(narrowing) {
  const click = () => {
    view.narrowing = view.narrowing.filter((each) => each !== narrowing);
    refresh();
  };
  return element("button", { class: "button", title: "Remove this filter", click }, `✕ ${narrowing.label}`);
}

function showPage(page) {
  view.page = page;
  const [first, count] = [page * PAGE, view.rows.length];
  const last = Math.min(first + PAGE, count);
  const meant = view.rows.reduce((sum, row) => sum + row.weight, 0);
  const sampled = Math.round(meant) > count ? `, a sample of about ${whole(meant)}` : "";
  $("#rows").replaceChildren(...view.rows.slice(first, last).map(tableRow));
  $("#shown").textContent = count ? `${whole(first + 1)}–${whole(last)} of ${whole(count)}${sampled}` : "No result matches.";
  $("#previous").disabled = page === 0;
  $("#next").disabled = last === count;
}

function tableRow(row) {
  const opener = element("button", { class: `state ${row.state}`, "aria-expanded": false }, data.states[row.state]);
  const click = () => {
    const open = opener.ariaExpanded === "true";
    if (open) line.nextSibling.remove();
    else line.after(detail(row));
    opener.ariaExpanded = String(!open);
  };
  const place = element("span", { class: "soft" }, `${stated(row, "suite")} on ${stated(row, "backend")}`);
  const figures = [pccText(row.pcc), pccText(row.floor_pcc), row.ulp, row.atol, row.ms];
  const line = element(
    "tr",
    { class: "row", click },
    element("td", {}, opener, " ", row.change && element("span", { class: "badge" }, row.change)),
    element("td", { class: "module" }, stated(row, "module"), place),
    element("td", { class: "params" }, element("code", {}, paramsText(row))),
    ...figures.map((text) => element("td", { class: "number" }, text)),
  );
  return line;
}

function fields(title, pairs) {
  const known = pairs.filter(([, value]) => value !== null);
  const entries = known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))]);
  return known.length && element("div", {}, element("h3", {}, title), element("dl", {}, ...entries));
}

function detail(row) {
  const [message, trace] = [data.texts[row.message], data.texts[row.trace]];
  const copier = element("button", { class: "button", "data-copy": row.command }, "Copy");
  const body = element(
    "div",
    {},
    message && element("pre", { class: "message" }, message),
    element(
      "div",
      { class: "columns thirds" },
      fields("Parameters", pairsOf(row.params)),
      fields("Result", [["vector_id", row.id], ["data_seed", row.seed], ...pairsOf(row.facts)]),
      fields("Figures", ["pcc", "floor_pcc", "atol", "rtol", "ulp", "ms"].map((name) => [name, row[name]])),
    ),
    row.command && element("div", { class: "command" }, element("pre", {}, row.command), copier),
    trace && element("pre", { class: "trace" }, trace),
  );
  return element("tr", { class: "detail" }, element("td", { colspan: 8 }, body));
}

// What a click elsewhere on the page leads to.
function showResults({ state = "", module = "", narrowing = [] }) {
  [$("#search").value, $("#state").value, $("#module").value] = ["", state, module];
  view.narrowing = narrowing;
  refresh();
  $("#results").scrollIntoView();
}

function startTable() {
  offer($("#module"), valuesOf("module"));
  for (const control of ["#search", "#state", "#module"]) $(control).addEventListener("input", refresh);
  $("#previous").addEventListener("click", () => showPage(view.page - 1));
  $("#next").addEventListener("click", () => showPage(view.page + 1));
  for (const heading of document.querySelectorAll("th[data-sort]")) {
    heading.addEventListener("click", () => {
      view.descending = view.sort === heading.dataset.sort && !view.descending;
      view.sort = heading.dataset.sort;
      refresh();
    });
  }
  refresh();
}

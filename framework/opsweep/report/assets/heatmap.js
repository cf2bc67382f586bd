// The pass rate over two axes. Each cell states its rate, so the shade only speeds the reading.

const MAX_ROWS = 400;
const MAX_COLUMNS = 40;

function add(tallies, key, row) {
  if (!tallies.has(key)) tallies.set(key, { ran: 0, failed: 0, sampled: false, cells: new Map() });
  const tally = tallies.get(key);
  tally.ran += row.state === "not_run" ? 0 : row.weight;
  tally.failed += isFailure(row) ? row.weight : 0;
  tally.sampled ||= row.weight > 1;
  return tally;
}

function worstFirst(tallies) {
  const share = ({ ran, failed }) => (ran ? failed / ran : -1);
  return [...tallies.keys()].sort((a, b) => share(tallies.get(b)) - share(tallies.get(a)) || inOrder(a, b));
}

function heatCell(tally, chosen) {
  if (!tally?.ran) return element("td", { title: tally ? "not run" : "no such vector" }, tally && "–");
  const rate = 1 - tally.failed / tally.ran;
  const none = tally.ran - tally.failed < 1e-6;
  // One failure among thousands must not round to 100%, nor one pass to 0%.
  const percent = !tally.failed ? 100 : none ? 0 : Math.min(Math.max(Math.round(100 * rate), 1), 99);
  const level = !tally.failed ? 0 : none ? 4 : rate >= 0.9 ? 1 : rate >= 0.5 ? 2 : 3;
  const narrowing = chosen.map(([axis, value]) => ({
    label: `${axis} = ${value}`,
    keeps: (row) => valueOf(row, axis) === value,
  }));
  const counts = `${tally.sampled ? "about " : ""}${whole(tally.failed)} of ${whole(tally.ran)} failed`;
  const title = `${narrowing.map(({ label }) => label).join(", ")}: ${counts}`;
  const text = `${tally.sampled ? "~" : ""}${percent}%`;
  return element("td", {}, element("button", { class: `heat${level}`, title, click: () => showResults({ narrowing }) }, text));
}

function drawHeatmap(card) {
  const [down, across, backend] = [...card.querySelectorAll("select")].map((select) => select.value);
  const [lines, columns] = [new Map(), new Map()];
  let lacking = 0;
  for (const row of data.rows) {
    if (!row.weight || (backend && stated(row, "backend") !== backend)) continue;
    const [y, x] = [valueOf(row, down), valueOf(row, across)];
    if (y === undefined || x === undefined) {
      lacking += row.weight;
    } else {
      add(add(lines, y, row).cells, x, row);
      add(columns, x, row);
    }
  }
  const ys = worstFirst(lines).slice(0, MAX_ROWS);
  // Columns with failures come first, as the others may be scrolled out of sight.
  const sound = (x) => !columns.get(x).failed;
  const xs = worstFirst(columns).slice(0, MAX_COLUMNS).sort((a, b) => sound(a) - sound(b) || inOrder(a, b));
  // Modules' names differ at their ends.
  const brief = (value) => (/^[\w.]{31,}$/.test(value) ? `…${value.slice(-29)}` : value);
  const heading = (scope, value) => element("th", { scope, title: value }, brief(value));
  const fixed = backend ? [["backend", backend]] : [];
  const line = (y) => xs.map((x) => heatCell(lines.get(y).cells.get(x), [[down, y], [across, x], ...fixed]));
  $("table", card).replaceChildren(
    element("thead", {}, element("tr", {}, element("th"), ...xs.map((x) => heading("col", x)))),
    element("tbody", {}, ...ys.map((y) => element("tr", {}, heading("row", y), ...line(y)))),
  );
  const failing = [...lines.values()].filter(({ failed }) => failed).length;
  const notes = [
    `${whole(failing)} of ${whole(lines.size)} rows have failures.`,
    lines.size > ys.length && `The worst ${ys.length} rows are shown.`,
    columns.size > xs.length && `The worst ${xs.length} of ${whole(columns.size)} columns are shown.`,
    lacking && `${whole(lacking)} results lack one of these axes.`,
  ];
  $("p", card).textContent = notes.filter(Boolean).join(" ");
}

// An axis of a few values that most results have, or else the suite. One that a rule names counts double.
function tellingAxis() {
  const scores = new Map([["suite", 0.75 * data.rows.length]]);
  const few = new Set();
  for (const [axis, pairs] of Map.groupBy(data.pairs, ([name]) => name)) {
    if (pairs.length > 1 && pairs.length <= 8 && !/^(op|dtype|pcc|atol|rtol|ulp)$/.test(axis)) few.add(axis);
  }
  for (const row of data.rows) {
    for (const [axis] of pairsOf(row.params)) {
      if (few.has(axis)) scores.set(axis, (scores.get(axis) ?? 0) + (data.ruleAxes.includes(axis) ? 2 : 1));
    }
  }
  return [...scores].reduce((best, each) => (each[1] > best[1] ? each : best))[0];
}

function startHeatmaps() {
  const starts = [["op", "dtype"], [valuesOf("module").length > 1 ? "module" : "dtype", tellingAxis()]];
  const axes = [...new Set(["op", "dtype", ...data.pairs.map(([name]) => name)])].sort(inOrder);
  const backends = valuesOf("backend");
  document.querySelectorAll(".heatmap").forEach((card, at) => {
    const [down, across, backend] = card.querySelectorAll("select");
    offer(down, axes);
    offer(across, axes);
    offer(backend, backends);
    backend.hidden = backends.length < 2;
    [down.value, across.value] = starts[at];
    card.addEventListener("input", () => drawHeatmap(card));
    drawHeatmap(card);
  });
}

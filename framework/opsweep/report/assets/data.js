// The results that the page carries, and the building of elements. Text only ever becomes text nodes.

const $ = (selector, root = document) => root.querySelector(selector);
const whole = (number) => Math.round(number).toLocaleString("en-US");

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  made.append(...children.filter(Boolean));
  return made;
}

async function loadData() {
  const letters = atob($("#data").textContent);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

// A row's `facts` and `params` are indices into `pairs`, each a name and a value.
const data = await loadData();
const pairsOf = (codes) => codes.map((code) => data.pairs[code]);
const isFailure = (row) => row.state === "failed" || row.state === "xfailed";
const paramsText = (row) => pairsOf(row.params).map((pair) => pair.join("=")).join("  ");

function stated(row, axis) {
  for (const codes of [row.facts, row.params]) {
    for (const code of codes) if (data.pairs[code][0] === axis) return data.pairs[code][1];
  }
}

// Modules with their own `run` have no `op` axis, and many suites give each operand its own dtype.
function valueOf(row, axis) {
  const value = stated(row, axis);
  if (value !== undefined) return value;
  if (axis === "op") return stated(row, "module");
  if (axis !== "dtype") return undefined;
  const inputs = pairsOf(row.params).filter(([name, dtype]) => /^(?!out).*dtype$/.test(name) && dtype !== "None");
  return new Set(inputs.map(([, dtype]) => dtype)).size > 1 ? "mixed" : inputs[0]?.[1];
}

const inOrder = new Intl.Collator("en", { numeric: true }).compare;

function valuesOf(axis) {
  return data.pairs.filter(([name]) => name === axis).map(([, value]) => value).sort(inOrder);
}

function offer(select, values) {
  for (const value of values) select.append(element("option", { value }, value));
}

async function copy(button, text) {
  try {
    await navigator.clipboard.writeText(text);
    button.dataset.label ??= button.textContent;
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = button.dataset.label), 1500);
  } catch {
    prompt("Copy the command:", text); // browsers keep the clipboard from pages on plain HTTP
  }
}

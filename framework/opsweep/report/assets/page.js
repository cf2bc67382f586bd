// Starts the page, and handles the buttons that the template wrote.

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const { copy: command, state, group, change, module, label } = button?.dataset ?? {};
  if (command) copy(button, command);
  else if (state) showResults({ state });
  else if (group) showResults({ narrowing: [{ label, keeps: (row) => row.groups.includes(Number(group)) }] });
  else if (change) showResults({ module, narrowing: [{ label, keeps: (row) => row.change === change }] });
});
$("#theme").addEventListener("click", switchTheme);
startHeatmaps();
startTable();

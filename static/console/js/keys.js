// The keyboard. A row has `data-row`; a control that a key presses has `data-key`.

const rows = () => [...document.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
const current = () => document.activeElement.closest("[data-row]");
const tickOf = (row) => row?.querySelector('input[name="ids"]');
const control = (key, within = document) =>
  [...within.querySelectorAll(`[data-key="${key}"]`)].find(
    (one) => within !== document || (!one.closest("[data-row]") && one.checkVisibility({ visibilityProperty: true })),
  );

function move(step, key) {
  const all = rows();
  if (!all.length) return control(key)?.click();
  const row = current() ? all[all.indexOf(current()) + step] : all.find((one) => one.getBoundingClientRect().top >= 0) ?? all.at(-1);
  (row?.querySelector(".row-link, .group-link") ?? row?.querySelector("a, input, button"))?.focus();
  row?.scrollIntoView({ block: "nearest" });
}

// On the ticked rows if there are any, else on the current row, else on what the page is about.
function act(key) {
  const row = current();
  if (row && !document.querySelector('input[name="ids"]:checked')) {
    if (control(key, row)) return control(key, row).click();
    if (!tickOf(row) || !control(key, tickOf(row).form)) return;
    tickOf(row).click();
  }
  control(key)?.click();
}

const KEYS = {
  "/": () => {
    document.getElementById("search").focus();
    document.getElementById("search").select();
  },
  j: () => move(1, "j"),
  k: () => move(-1, "k"),
  x: () => tickOf(current())?.click(),
  r: () => act("r"),
  d: () => act("d"),
  "?": () => document.getElementById("keys").showModal(),
};

if (document.getElementById("keys")) {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.key === "Escape") return event.target.blur();
    if (event.target.matches('textarea, select, input:not([type="checkbox"])') || !KEYS[event.key]) return;
    event.preventDefault();
    if (!event.repeat || "jk".includes(event.key)) KEYS[event.key]();
  });
  document.getElementById("show-keys").addEventListener("click", KEYS["?"]);
}

// All that a reader has chosen lives in the address, so that a link, a reload and Back all work.

const choices = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const addressOf = (state) => "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));
const link = (state, ...children) => el("a", { href: addressOf(state) }, children);

// Typing a word makes one step of the history, and not one for each letter.
function choose(name, value, { typed = false } = {}) {
  const goesOn = typed && history.state?.typed === name;
  history[goesOn ? "replaceState" : "pushState"](typed ? { typed: name } : null, "", addressOf({ ...choices(), [name]: value }));
  drawResults();
}

// `options` are pairs of a value and its label, or of a heading and such pairs.
function select(label, name, options, current) {
  const option = ([value, text]) =>
    Array.isArray(text)
      ? el("optgroup", { label: value }, text.map(option))
      : el("option", { value, selected: value === current ? "" : undefined }, text);
  const field = el("select", { id: name, name, onchange: ({ target }) => choose(name, target.value) }, options.map(option));
  return el("label", {}, el("span", {}, label), field);
}

function search(label, placeholder) {
  const oninput = ({ target }) => choose("q", target.value, { typed: true });
  return el("label", {}, el("span", {}, label), el("input", { id: "q", type: "search", placeholder, value: choices().q ?? "", oninput }));
}

const controls = (...children) => el("form", { class: "controls", onsubmit: (event) => event.preventDefault() }, children);
const asOptions = (values, all) => [...(all ? [["", all]] : []), ...values.map((value) => [value, value])];

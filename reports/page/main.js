// Draws the view that the address names. Its controls stay while they are used, so that they keep the focus.

const VIEWS = {
  "": { title: "Overview", controls: overviewControls, results: matrix, offered: true },
  op: { title: "Look up an op", controls: answerControls, results: answer, offered: OPS.length },
  move: { title: "Compare backends", controls: comparisonControls, results: comparison, offered: data.backends.length > 1 },
  equivalents: { title: "PyTorch to ONNX and TensorFlow", controls: equivalentsControls, results: equivalents, offered: true },
  known: { title: "Known differences", controls: knownControls, results: known, offered: data.known.length },
  conventions: { title: "Conventions", results: conventions, offered: data.backends.some((each) => Object.keys(each.conventions).length) },
  runs: { title: "Runs", results: runs, offered: true },
};
const currentView = () => choices().view ?? "";
const drawResults = () => $("#results").replaceChildren(...nonEmpty([VIEWS[currentView()].results(choices())]));

// For each part of an address: what it names, and the values that this report has.
const BACKEND = ["backend", data.backends.map((each) => each.name)];
const CHOICES = {
  view: ["view", Object.keys(VIEWS).filter((view) => VIEWS[view].offered)],
  op: ["op", unique([...Object.keys(data.ops), ...ANSWERED_OPS])],
  dtype: ["dtype", DTYPES],
  backend: BACKEND,
  from: BACKEND,
  to: BACKEND,
  state: ["kind of result", Object.keys(STATES)],
  dialect: ["framework", Object.keys(DIALECTS)],
  rank: ["number of spatial axes", ["1", "2", "3"]],
};
const missingChoices = (state) => Object.keys(CHOICES).filter((name) => state[name] && !CHOICES[name][1].includes(state[name]));

function notInReport(state) {
  const about = (name) => {
    const [noun, values] = CHOICES[name];
    const offered = name === "op" ? ANSWERED_OPS.filter((op) => matchesSearch(state.op, namesOf(op))) : values;
    const links = offered.map((value) => link({ ...state, [name]: value }, name === "view" ? VIEWS[value].title : value));
    return [
      el("p", { class: "lead" }, `This report has no ${noun} `, code(state[name]), "."),
      links.length && el("p", { class: "links" }, name === "op" ? "It has these of a like name:" : "It has these:", links),
    ];
  };
  return el("div", { id: "results", role: "status" }, heading(2, "Not in this report"), missingChoices(state).map(about), p(link({}, "See all that it has")));
}

function draw() {
  const name = currentView();
  const tab = ([view, { title, offered }]) => offered && el("a", { href: addressOf({ view }), "aria-current": view === name ? "page" : undefined }, title);
  $("nav").replaceChildren(...nonEmpty([Object.entries(VIEWS).map(tab), copyButton("Copy link to this view", () => location.href)]));
  if (missingChoices(choices()).length) return $("main").replaceChildren(notInReport(choices()));
  $("main").replaceChildren(...nonEmpty([VIEWS[name].controls?.(choices()), el("div", { id: "results" })]));
  drawResults();
}

// A followed link starts at the top. Back returns the focus, and so the view, to the link that was followed.
document.addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (!address?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState({ followed: address }, "");
  history.pushState(null, "", address);
  draw();
  $("main").focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("popstate", () => {
  draw();
  [...document.querySelectorAll("main a")].find((each) => each.getAttribute("href") === history.state?.followed)?.focus();
});
draw();

// Draws the view that the address names. Its controls stay while they are used, so that they keep the focus.

const VIEWS = {
  "": { title: "Overview", controls: overviewControls, results: matrix, offered: true },
  op: { title: "Look up an op", controls: answerControls, results: answer, offered: OPS.length },
  move: { title: "Compare backends", controls: comparisonControls, results: comparison, offered: data.backends.length > 1 },
  equivalents: { title: "PyTorch to ONNX and TensorFlow", controls: equivalentsControls, results: equivalents, offered: true },
  known: { title: "Known divergences", controls: knownControls, results: known, offered: data.known.length },
  conventions: { title: "Conventions", results: conventions, offered: data.backends.some((each) => Object.keys(each.conventions).length) },
  runs: { title: "Runs", results: runs, offered: true },
};
const currentView = () => (Object.hasOwn(VIEWS, choices().view) && VIEWS[choices().view].offered ? choices().view : "");
const drawResults = () => $("#results").replaceChildren(...nonEmpty([VIEWS[currentView()].results(choices())]));

function draw() {
  const name = currentView();
  const tab = ([view, { title, offered }]) => offered && el("a", { href: addressOf({ view }), "aria-current": view === name ? "page" : undefined }, title);
  $("nav").replaceChildren(...nonEmpty([Object.entries(VIEWS).map(tab), copyButton("Copy link to this view", () => location.href)]));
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

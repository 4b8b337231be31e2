// The results, and what they say of one op, dtype and backend.

const data = (({ texts, body }) => {
  const text = (standIn) => texts[parseInt(standIn)];
  const restored = (value) => {
    if (typeof value === "string") return text(value);
    if (Array.isArray(value)) return value.map(restored);
    if (value === null || typeof value !== "object") return value;
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [text(key), restored(each)]));
  };
  return restored(body);
})(JSON.parse($("#data").textContent));

// The worst state comes first.
const STATES = {
  fails: { symbol: "✗", word: "fails", meaning: "Some calls are wrong, in a way that is not on record." },
  bug: { symbol: "▲", word: "known bug", meaning: "Some calls go against the backend's own documentation." },
  convention: { symbol: "≈", word: "differs by convention", meaning: "Some calls differ, in a way that the backend documents or leaves open." },
  conforms: { symbol: "✓", word: "conforms", meaning: "Every call that was tried is right." },
  inconclusive: { symbol: "?", word: "inconclusive", meaning: "Nothing was wrong, but a wrong result would have passed too." },
  unsupported: { symbol: "∅", word: "unsupported", meaning: "The backend declined every call that it was given." },
  "not-run": { symbol: "·", word: "not run", meaning: "No call was tried. The engine may still have the op." },
};
const badge = (state, text = STATES[state].word) => el("span", { class: `badge ${state}` }, `${STATES[state].symbol} ${text}`);
const stateOfEntry = (entry) => (entry.nature === "bug" ? "bug" : "convention");

const OPS = Object.keys(data.ops).filter((op) => data.backends.some((backend) => Object.hasOwn(backend.ops, op)));
const dtypesOf = (op) => data.ops[op] ?? [];
const DTYPES = unique(OPS.flatMap(dtypesOf));
const backendNamed = (name) => data.backends.find((backend) => backend.name === name);
const backendOptions = (all) => asOptions(data.backends.map((backend) => backend.name), all);
const versionsOf = (owner) => Object.entries(owner.versions).map((pair) => pair.join(" "));

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

const remembered = (keyOf, make, made = new Map()) => (...given) => {
  const key = JSON.stringify(keyOf(...given));
  return made.get(key) ?? made.set(key, make(...given)).get(key);
};

const inGroups = (ops) => [...groupBy(ops, (op) => data.groups?.[op] ?? "Ops")];
const pairKey = (backend, op) => JSON.stringify([backend, op]);
const cellsOf = groupBy(data.cells, ([backend, op]) => pairKey(backend, op));
const findingsOf = groupBy(data.findings, (finding) => pairKey(finding.backend, finding.op));
const entriesOf = groupBy(
  data.known.filter((entry) => !entry.stale).flatMap((entry) => entry.ops.map((op) => ({ entry, op }))),
  ({ entry, op }) => pairKey(entry.backend, op),
);

// Returns a known divergence as it concerns one op, in one dtype or in any. It is `seen` if a case has shown it there.
function divergenceAt(entry, op, dtype) {
  const applies = entry.applies?.[op] ?? { when: [], breaks: [], dtypes: data.ops[op] ?? [], examples: {} };
  const dtypes = applies.dtypes.filter((each) => !dtype || each === dtype);
  const count = dtypes.reduce((sum, each) => sum + (entry.cells[`${op} ${each}`] ?? 0), 0);
  const pinned = entry.example?.op === op && dtypes.includes(entry.example.dtype) ? entry.example : undefined;
  const examples = nonEmpty([pinned, dtypes.map((each) => applies.examples[each])]);
  const example = examples.find((each) => each.script.length) ?? examples[0];
  return { entry, op, applies, dtypes, count, example, seen: Boolean(count || example), invalid: applies.breaks.length > 0 };
}

const cellKey = (backend, op, dtype) => [backend.name, op, dtype || ""];
const cellOf = remembered(cellKey, (backend, op, dtype) => {
  const key = pairKey(backend.name, op);
  const rows = (cellsOf.get(key) ?? []).filter((row) => !dtype || row[2] === dtype);
  const n = Object.fromEntries(data.statuses.map((status, k) => [status, rows.reduce((sum, row) => sum + row[3 + k], 0)]));
  const judged = n.crashes + n.differs + n.known + n.conforms;
  const findings = (findingsOf.get(key) ?? []).filter((each) => !dtype || each.dtypes.includes(dtype));
  const divergences = (entriesOf.get(key) ?? []).map(({ entry }) => divergenceAt(entry, op, dtype)).filter((each) => each.dtypes.length);
  const seen = divergences.filter((each) => each.seen);
  const decided = (backend.decided[op] ?? []).some((each) => !dtype || each === dtype);
  const holds = {
    fails: n.crashes + n.differs || findings.length,
    bug: judged && seen.some((each) => each.entry.nature === "bug"),
    convention: judged && (seen.length || n.known),
    conforms: judged && decided,
    inconclusive: judged,
    unsupported: n.unsupported,
    "not-run": true,
  };
  return { backend, op, dtype, n, judged, decided, findings, divergences, seen, state: Object.keys(STATES).find((state) => holds[state]) };
});
const ran = (cell) => !["unsupported", "not-run"].includes(cell.state);

const addressOfCell = ({ backend, op, dtype }) => ({ view: "op", op, dtype, backend: backend.name });

"use strict";
// Building blocks. Children that are strings become text nodes, so nothing in the results is ever parsed as markup.

const $ = (selector) => document.querySelector(selector);
const number = (n) => n.toLocaleString("en");
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
const inWords = (items) => new Intl.ListFormat("en-GB").format(items);
const unique = (items) => [...new Set(items)];
const nonEmpty = (children) => children.flat(Infinity).filter(Boolean);

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...nonEmpty(children));
  return node;
}

const p = (...children) => el("p", {}, children);
const quietNote = (...children) => el("p", { class: "quiet" }, children);
const code = (text) => el("code", {}, text);
const heading = (level, ...children) => el(`h${level}`, {}, children);
const list = (items) => items.length && el("ul", {}, items.map((item) => el("li", {}, item)));
const collapsible = (summary, ...children) => el("details", {}, el("summary", {}, summary), children);
const withCode = (text) => text.split("`").map((part, k) => (k % 2 ? code(part) : part));

function lazyCollapsible(summary, make) {
  const box = collapsible(summary);
  box.addEventListener("toggle", () => box.append(...nonEmpty([make()])), { once: true });
  return box;
}

function factList(pairs) {
  const given = pairs.filter(([, value]) => nonEmpty([value]).length);
  return el("dl", {}, given.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
}

// On a narrow screen each row is stacked, and its cells are labelled with their columns.
function table(headers, rows) {
  const head = el("tr", {}, headers.map((text) => el("th", { scope: "col" }, text)));
  const body = rows.map((row) => el("tr", {}, row.map((cell, k) => el("td", { "data-column": headers[k] }, cell))));
  return el("div", { class: "scroll" }, el("table", { class: "stacks" }, el("thead", {}, head), el("tbody", {}, body)));
}

function copyButton(label, text) {
  async function copy({ target }) {
    try {
      await navigator.clipboard.writeText(text());
      target.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard, but may still copy a selection.
      const field = target.parentElement.appendChild(el("textarea", { "aria-label": label }, text()));
      field.select();
      if (document.execCommand("copy")) field.remove();
      target.textContent = field.isConnected ? "Selected: press Ctrl+C" : "Copied";
    }
    setTimeout(() => (target.textContent = label), 2500);
  }
  return el("button", { type: "button", onclick: copy, "aria-live": "polite" }, label);
}

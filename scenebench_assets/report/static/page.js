// What the other scripts share. They are classic scripts, because a page opened from a file may not load modules.
"use strict";

const site = JSON.parse(document.getElementById("site").textContent);
const thousands = (number) => number.toLocaleString("en-US");

// Strings become text nodes, so nothing from the data is ever read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// The same Han character is drawn differently in each language, and each breaks lines by its own rules.
function markLanguages(root) {
  const scripts = { ko: /\p{sc=Hangul}/u, ja: /[\p{sc=Hiragana}\p{sc=Katakana}]/u, zh: /\p{sc=Han}/u };
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const language = Object.keys(scripts).find((name) => scripts[name].test(texts.currentNode.data));
    if (language) texts.currentNode.parentElement.lang = language;
  }
}

function onFirstSight(targets, act) {
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        observer.unobserve(target);
        act(target);
      }
    },
    { rootMargin: "600px" },
  );
  targets.forEach((target) => observer.observe(target));
}

// The address holds all that a link or a reload must keep: filters, and the dialog that is open.
const address = () => new URLSearchParams(location.search);
const DIALOG_NAMES = ["case", "lane", "review"];

function addressWith(changes, hash = location.hash) {
  const query = address();
  for (const [name, value] of Object.entries(changes)) value ? query.set(name, value) : query.delete(name);
  return Object.assign(new URL(location), { search: query, hash }).href;
}

function onAddress(follow) {
  addEventListener("popstate", follow);
  follow();
}

function goTo(url, { replace = false, state = replace ? history.state : null } = {}) {
  history[replace ? "replaceState" : "pushState"](state, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

// A dialog is a step in the history, so Back closes it, and closing it goes back.
const openDialog = (changes) => goTo(addressWith(changes), { state: "dialog" });

function closesByGoingBack(dialog, name) {
  dialog.onclose = () => {
    if (dialog.open) return;
    dialog.querySelector(".case").replaceChildren();
    if (address().has(name)) history.back();
  };
}

// A link straight to a dialog gets the page as its earlier step.
if (history.state !== "dialog" && (address().has("case") || address().has("review"))) {
  const linked = location.href;
  history.replaceState(null, "", addressWith(Object.fromEntries(DIALOG_NAMES.map((name) => [name, null]))));
  history.pushState("dialog", "", linked);
}

const menu = document.querySelector("nav button");

function markCurrentSection() {
  const links = [...document.querySelectorAll("nav a:not(.minor)")];
  const reached = (link) => document.querySelector(link.hash).getBoundingClientRect().top < innerHeight / 3;
  const current = links.findLast(reached) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "true" : null;
}

document.addEventListener("click", ({ target }) => {
  menu.ariaExpanded = String(target === menu && menu.ariaExpanded === "false");
});
markLanguages(document.querySelector("main"));
markCurrentSection();
addEventListener("scroll", markCurrentSection, { passive: true });

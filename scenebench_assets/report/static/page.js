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

function markCurrentSection() {
  const links = [...document.querySelectorAll("nav a:not(.minor)")];
  const reached = (link) => document.querySelector(link.hash).getBoundingClientRect().top < innerHeight / 3;
  const current = links.findLast(reached) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "true" : null;
}

markLanguages(document.querySelector("main"));
markCurrentSection();
addEventListener("scroll", markCurrentSection, { passive: true });
// A study has hundreds of videos, and a browser only so many players.
onFirstSight(document.querySelectorAll("video"), (video) => (video.preload = "metadata"));

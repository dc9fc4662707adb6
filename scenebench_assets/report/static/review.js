// Review mode, for every lane: one case at a time, one key a label, and the file that `labels/<lane>/` takes.
"use strict";

const reviewDialog = document.getElementById("review");
const inReview = (selector) => reviewDialog.querySelector(selector);

// A rater's labels as [version, label] in the order given. A version is a digest of the case and all that is shown of
// it, so a label never carries over to a case that has changed. Every use reads the storage, which other tabs share.
class Progress {
  constructor(lane, rater) {
    this.key = `scenebench:${site.project}:${lane}:${rater}`;
    this.unsaved = null;
  }

  read() {
    try {
      return this.unsaved ?? JSON.parse(localStorage.getItem(this.key)) ?? [];
    } catch {
      return [];
    }
  }

  write(labels) {
    try {
      localStorage.setItem(this.key, JSON.stringify(labels));
      this.unsaved = null;
    } catch {
      this.unsaved = labels;
    }
  }
}

// The lane's own random order where it has one. Otherwise a shuffle that is the same each time for this rater.
function inRandomOrder(cases, rater) {
  const mixed = (text) =>
    [...text].reduce((hash, letter) => {
      hash = Math.imul(hash ^ letter.codePointAt(0), 0x9e3779b1);
      return hash ^ (hash >>> 15);
    }, 1);
  const placed = cases.map((entry) => [entry.rank ?? mixed(rater + entry.version), entry]);
  return placed.sort(([a], [b]) => a - b).map(([, entry]) => entry);
}

// The apostrophe keeps a spreadsheet from running the cell, and scenebench's reader takes it off again.
function csvCell(value) {
  const text = typeof value === "string" && /^[=+@-]/.test(value) ? `'${value}` : String(value ?? "");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

class Session {
  constructor(lane, rater, cases) {
    Object.assign(this, { lane, rater, task: site.lanes[lane].review, progress: new Progress(lane, rater) });
    this.queue = inRandomOrder(cases.filter((entry) => entry.version), rater);
    // Only an unbroken start of a fixed order is a random sample, so there no case can be passed over.
    this.maySkip = this.queue.every((entry) => entry.rank === null);
    this.shown = null;
  }

  async show(message = "", wanted = null) {
    const labels = new Map(this.progress.read());
    const left = this.queue.filter((entry) => !labels.has(entry.version));
    const [entry, turn] = [wanted ?? left[0], (this.turn = {})];
    const done = this.queue.length - left.length;
    // Until the case is on screen, a key labels nothing.
    this.shown = null;
    let view = [element("p", { className: "banner pass" }, `Every case is labelled. ${this.advice()}`)];
    let ready = null;
    try {
      if (entry) [view, ready] = [await caseView(this.lane, entry, { blind: true }), entry];
    } catch (error) {
      view = problemView(error);
    }
    if (turn !== this.turn) return;
    this.shown = ready;
    inReview(".case").replaceChildren(...view);
    inReview(".case").dataset.case = ready?.id ?? "";
    inReview(".case").scrollTop = 0;
    inReview(".case").focus();
    Object.assign(inReview("progress"), { max: this.queue.length, value: done });
    inReview("[role=status]").textContent = [
      `${thousands(done)} of ${thousands(this.queue.length)} labelled by ${this.rater}.`,
      message,
      labels.size > done && `Set aside, as their cases have changed: ${thousands(labels.size - done)}.`,
      this.progress.unsaved && "This browser cannot save progress: export before you leave.",
    ]
      .filter(Boolean)
      .join(" ");
    for (const button of reviewDialog.querySelectorAll(".choices button")) button.disabled = !ready;
    for (const action of ["undo", "export"]) inReview(`[data-action=${action}]`).disabled = done === 0;
    inReview("[data-action=skip]").hidden = !this.maySkip;
  }

  advice() {
    return `Put the exported file in labels/${this.lane}/, in place of any earlier one of yours.`;
  }

  label(choice) {
    if (!this.shown) return;
    const others = this.progress.read().filter(([version]) => version !== this.shown.version);
    this.progress.write([...others, [this.shown.version, choice]]);
    this.show(`Last: ${choice.replaceAll("_", " ")}.`);
  }

  undo() {
    const labels = this.progress.read();
    const current = new Map(this.queue.map((entry) => [entry.version, entry]));
    const last = labels.findLastIndex(([version]) => current.has(version));
    if (last < 0) return;
    const [[version, choice]] = labels.splice(last, 1);
    this.progress.write(labels);
    this.show(`Took back: ${choice.replaceAll("_", " ")}.`, current.get(version));
  }

  skip() {
    if (!this.shown || !this.maySkip) return;
    this.queue = [...this.queue.filter((entry) => entry !== this.shown), this.shown];
    this.show("The skipped case comes back at the end.");
  }

  export() {
    const labels = new Map(this.progress.read());
    const labelled = this.queue.filter((entry) => labels.has(entry.version)).sort((a, b) => a.position - b.position);
    if (labelled.length === 0) return;
    const keys = [...new Set(labelled.flatMap((entry) => Object.keys(entry.key)))];
    const rows = labelled.map((entry) => [...keys.map((key) => entry.key[key]), labels.get(entry.version), this.rater]);
    const lines = [[...keys, this.task.column, "rater"], ...rows].map((row) => `${row.map(csvCell).join(",")}\r\n`);
    // Without the byte order mark, Excel misreads Korean and Chinese names.
    const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
    const download = `${this.lane}-${this.rater.replace(/[^\p{L}\p{N}_-]+/gu, "_")}.csv`;
    element("a", { href, download }).click();
    this.show(this.advice(), this.shown);
  }
}

let session = null;

function askForRater(asking) {
  inReview(".rater").hidden = !asking;
  inReview(".case").hidden = inReview("footer").hidden = asking;
}

function choiceButton([choice, meaning], place) {
  const name = element("strong", {}, element("kbd", {}, String(place + 1)), ` ${choice.replaceAll("_", " ")}`);
  return element("button", { onclick: () => session.label(choice) }, name, element("small", {}, meaning));
}

function openReview(lane) {
  const [task, input] = [site.lanes[lane].review, inReview(".rater input")];
  const lastRater = new Progress("", "");
  inReview("h2").textContent = task.question;
  inReview(".choices").replaceChildren(...Object.entries(task.meanings).map(choiceButton));
  input.value = lastRater.read()[0] ?? "";
  inReview(".rater").onsubmit = async (event) => {
    event.preventDefault();
    const rater = input.value.trim().normalize("NFC");
    lastRater.write([rater]);
    askForRater(false);
    try {
      session = new Session(lane, rater, await casesOf(lane));
      session.show();
    } catch (error) {
      inReview(".case").replaceChildren(...problemView(error));
    }
  };
  askForRater(true);
  reviewDialog.showModal();
  input.select();
  input.focus();
}

for (const button of document.querySelectorAll("[data-review]")) button.onclick = () => openReview(button.dataset.review);
for (const button of reviewDialog.querySelectorAll("[data-action]")) button.onclick = () => session[button.dataset.action]();
reviewDialog.onclose = () => {
  session = null;
  inReview(".case").replaceChildren();
};

// Where the layout or an input method types no Latin letter, the key's place on the keyboard stands in for it.
document.addEventListener("keydown", (event) => {
  if (!session || event.repeat || event.altKey) return;
  const key = (/^[a-z0-9]$/i.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
  const held = event.ctrlKey || event.metaKey;
  const action = (held ? { z: "undo" } : { u: "undo", backspace: "undo", s: "skip", e: "export" })[key];
  const choice = !held && Object.keys(session.task.meanings)[key - 1];
  if (!action && !choice) return;
  event.preventDefault();
  if (action) session[action]();
  else session.label(choice);
});

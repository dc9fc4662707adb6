// Review mode, for every lane: one case at a time, and one key a label.
"use strict";

const reviewDialog = document.getElementById("review");
const inReview = (selector) => reviewDialog.querySelector(selector);
const actionButton = (action) => inReview(`[data-action=${action}]`);
const inWords = (label) => label.replaceAll("_", " ");

// The lane's own random order where it has one. Otherwise a shuffle that is the same each time for this rater.
function inRandomOrder(cases, rater) {
  const mixed = (text) =>
    [...text].reduce((hash, letter) => {
      hash = Math.imul(hash ^ letter.codePointAt(0), 0x9e3779b1);
      return hash ^ (hash >>> 15);
    }, 1);
  const placed = cases.map((entry) => [entry.rank ?? mixed(plainName(rater) + entry.version), entry]);
  return placed.sort(([a], [b]) => a - b).map(([, entry]) => entry);
}

class Session {
  static async of(lane, rater) {
    const [list, cases] = await Promise.all([listOf(lane), loadScript(site.lanes[lane].review.queue)]);
    const queue = inRandomOrder(cases, rater);
    return new Session(lane, list.ids, queue, await Answers.of(lane, rater, queue));
  }

  constructor(lane, ids, queue, answers) {
    Object.assign(this, { lane, ids, queue, answers, task: site.lanes[lane].review, place: -1, shown: null });
    // Only an unbroken start of a fixed order is a random sample, so there no case can be passed over.
    this.maySkip = queue.every((entry) => entry.rank === null);
  }

  // The place of the next case without a label, going round. The place after the last says that there is none.
  nextOpen() {
    const { current } = this.answers.read();
    const open = [...this.queue.keys()].filter((place) => !current.has(this.queue[place].version));
    return open.find((place) => this.maySkip && place > this.place) ?? open[0] ?? this.queue.length;
  }

  async show(place, message = "") {
    const [entry, turn] = [this.queue[place], (this.turn = {})];
    // Until the case is on screen, a key labels nothing.
    Object.assign(this, { place, shown: null });
    let view = [element("p", { className: "banner pass" }, `Every case is labelled. Export, and ${this.advice()}`)];
    let ready = null;
    try {
      if (entry) [view, ready] = [await caseView(this.lane, entry.position, { blind: true }), entry];
    } catch (error) {
      view = problemView(error);
    }
    if (turn !== this.turn || session !== this) return;
    this.shown = ready;
    showIn(reviewDialog, view);
    inReview(".case").dataset.case = ready ? this.ids[ready.position] : "";
    this.showState(message);
  }

  showState(message) {
    const { current, others, setAside, overruled } = this.answers.read();
    const [total, answer] = [this.queue.length, (this.answer = current.get(this.shown?.version))];
    const needed = this.queue.slice(0, this.task.fewest).filter(({ version }) => !current.has(version)).length;
    Object.assign(inReview("progress"), { max: total, value: current.size });
    inReview("[role=status]").textContent = [
      this.shown && `Case ${thousands(this.place + 1)} of ${thousands(total)}.`,
      answer && `Your answer: ${inWords(answer.label)}.`,
      `${thousands(current.size)} labelled by ${this.answers.rater}.`,
      needed && `Labels count after ${needed} more.`,
      message,
      setAside && `Set aside, as their cases have changed: ${thousands(setAside)}.`,
      overruled && `Answers of your dropped files that stand in place of this browser's: ${thousands(overruled)}.`,
      this.answers.stored.unsaved && "This browser cannot save progress: export before you leave.",
    ]
      .filter(Boolean)
      .join(" ");
    for (const button of reviewDialog.querySelectorAll(".choices button")) {
      Object.assign(button, { disabled: !this.shown, ariaPressed: String(button.value === answer?.label) });
    }
    const mayPass = Boolean(answer || (this.shown && this.maySkip));
    actionButton("back").disabled = this.place === 0;
    actionButton("forward").disabled = actionButton("skip").disabled = !mayPass;
    actionButton("skip").lastElementChild.textContent = this.maySkip && !answer ? "Skip" : "Resume";
    actionButton("undo").disabled = this.answers.undoable() < 0;
    actionButton("export").disabled = current.size + others.length === 0;
  }

  advice() {
    return `put the file in labels/${this.lane}/, beside any earlier ones.`;
  }

  // Whether the answer on screen is still the stored one. If another tab has changed it, this one catches up.
  isUpToDate() {
    const stored = this.answers.read().current.get(this.shown?.version);
    if (stored?.label === this.answer?.label) return true;
    if (this.answer) this.showState("This answer was changed in another tab.");
    else this.show(this.nextOpen(), "That case was labelled in another tab.");
    return false;
  }

  label(choice) {
    if (!this.shown || !this.isUpToDate()) return;
    const earlier = this.answer;
    if (choice !== earlier?.label) this.answers.give(this.shown, choice, earlier);
    this.show(earlier ? this.following() : this.nextOpen(), `Last: ${inWords(choice)}.`);
  }

  following() {
    return this.place + 1 < this.queue.length ? this.place + 1 : this.nextOpen();
  }

  back() {
    if (this.place > 0) this.show(this.place - 1);
  }

  forward() {
    if (this.shown) this.show(this.following());
  }

  skip() {
    if (this.shown) this.show(this.nextOpen(), this.answer ? "" : "The skipped case comes back at the end.");
  }

  undo() {
    const taken = this.answers.takeBack();
    if (taken) this.show(this.queue.findIndex(({ version }) => version === taken.version), `Took back: ${inWords(taken.label)}.`);
  }

  export() {
    const count = this.answers.download();
    if (count) this.showState(`Exported ${thousands(count)}: ${this.advice()}`);
  }
}

let session = null;

function askForRater(asking) {
  inReview(".rater").hidden = !asking;
  inReview(".case").hidden = inReview("footer").hidden = asking;
}

function choiceButton([value, meaning], place) {
  const name = element("strong", {}, element("kbd", {}, String(place + 1)), ` ${inWords(value)}`);
  return element("button", { value, onclick: () => session?.label(value) }, name, element("small", {}, meaning));
}

function followReview() {
  const lane = address().get("review");
  const [task, input] = [site.lanes[lane]?.review, inReview(".rater input")];
  if (task && reviewDialog.open) return;
  session = null;
  if (!task) return reviewDialog.close();
  const lastRater = new Stored(`scenebench:${site.project}::`);
  inReview("h2").textContent = task.question;
  inReview(".choices").replaceChildren(...Object.entries(task.meanings).map(choiceButton));
  input.value = lastRater.read()[0] ?? "";
  inReview(".rater").onsubmit = async (event) => {
    event.preventDefault();
    const rater = input.value.trim().normalize("NFC");
    lastRater.write([rater]);
    askForRater(false);
    try {
      session = await Session.of(lane, rater);
      session.show(session.nextOpen());
    } catch (error) {
      showIn(reviewDialog, problemView(error));
    }
  };
  askForRater(true);
  reviewDialog.showModal();
  input.select();
  input.focus();
}

for (const button of document.querySelectorAll("[data-review]")) {
  button.onclick = () => openDialog({ review: button.dataset.review });
}
for (const button of reviewDialog.querySelectorAll("[data-action]")) button.onclick = () => session?.[button.dataset.action]();
addEventListener("storage", () => session?.shown && session.isUpToDate() && session.showState());
closesByGoingBack(reviewDialog, "review");
onAddress(followReview);

const ACTION_KEYS = { arrowleft: "back", arrowright: "forward", u: "undo", backspace: "undo", s: "skip", e: "export" };

// Where the layout or an input method types no Latin letter, the key's place on the keyboard stands in for it.
document.addEventListener("keydown", (event) => {
  if (!session || !reviewDialog.open || event.altKey) return;
  const key = (/^[a-z0-9]$/i.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
  const held = event.ctrlKey || event.metaKey;
  const action = (held ? { z: "undo" } : ACTION_KEYS)[key];
  const choice = !held && Object.keys(session.task.meanings)[key - 1];
  if (!action && !choice) return;
  event.preventDefault();
  if (event.repeat && !key.startsWith("arrow")) return;
  if (action) actionButton(action).click();
  else session.label(choice);
});

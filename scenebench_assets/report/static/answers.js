// One rater's answers in one lane: those in this browser, those already dropped, and the file that holds them all.
"use strict";

// As the tables tell people apart: `Ana` and `ana` are one.
const plainName = (name) =>
  name.normalize("NFKC").toLowerCase().replaceAll("ß", "ss").replaceAll("ς", "σ").trim().replace(/\s+/g, " ");

// A list in the browser's storage. Every use reads it again, since other tabs share it.
class Stored {
  constructor(key) {
    Object.assign(this, { key, unsaved: null });
  }

  read() {
    try {
      return this.unsaved ?? JSON.parse(localStorage.getItem(this.key)) ?? [];
    } catch {
      return [];
    }
  }

  write(items) {
    try {
      localStorage.setItem(this.key, JSON.stringify(items));
      this.unsaved = null;
    } catch {
      this.unsaved = items;
    }
  }
}

// Labels that are stored under another spelling of the name move to this one.
function storedLabels(lane, rater) {
  const prefix = `scenebench:${site.project}:${lane}:`;
  const stored = new Stored(prefix + plainName(rater));
  const isHers = (key) => key.startsWith(prefix) && plainName(key.slice(prefix.length)) === plainName(rater);
  try {
    for (const key of Object.keys(localStorage).filter((key) => isHers(key) && key !== stored.key)) {
      stored.write([...new Stored(key).read(), ...stored.read()]);
      if (!stored.unsaved) localStorage.removeItem(key);
    }
  } catch {
    // A browser that refuses its storage has nothing to move, and the first label says that it cannot be saved.
  }
  return stored;
}

// A version is a digest of the case and all that is shown of it, so a label never carries over to one that changed.
// `row` starts its line in a label file: the case's keys, then what was judged. Only the first two are always there.
const asAnswer = ([version, label, at, row, replaces]) => ({ version, label, at, row, replaces });
const hasExactTime = (answer) => Boolean(answer.at?.endsWith("Z"));

// A dropped file may have been corrected by hand, so this browser's answer stands only if it is known to be later.
function supersedes(local, dropped) {
  if (!hasExactTime(local)) return false;
  return hasExactTime(dropped) ? local.at > dropped.at : [local.label, local.replaces].includes(dropped.label);
}

// The apostrophe keeps a spreadsheet from running the cell, and scenebench's reader takes it off again.
function csvCell(value) {
  const text = typeof value === "string" && /^[=+@-]/.test(value) ? `'${value}` : String(value ?? "");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

class Answers {
  static async of(lane, rater, queue) {
    const hers = site.lanes[lane].review.dropped.filter(([name]) => plainName(name) === plainName(rater));
    const dropped = await Promise.all(hers.map(([, script]) => loadScript(script)));
    return new Answers(lane, hers[0]?.[0] ?? rater, queue, dropped.flat().map(asAnswer));
  }

  constructor(lane, rater, queue, dropped) {
    const cases = new Map(queue.map((entry) => [entry.version, entry]));
    Object.assign(this, { lane, rater, cases, dropped, stored: storedLabels(lane, rater) });
    this.exported = new Stored(`scenebench-exported:${site.project}:${lane}:${plainName(rater)}`);
  }

  // Her latest answers: by version on today's cases, and apart from them those on any other.
  read() {
    const place = ({ version, row }) => (this.cases.has(version) || !row ? version : JSON.stringify(row));
    const latest = new Map(this.stored.read().map(asAnswer).map((answer) => [place(answer), answer]));
    let overruled = 0;
    for (const dropped of this.dropped) {
      const local = latest.get(place(dropped));
      if (local && supersedes(local, dropped)) continue;
      if (local && local.label !== dropped.label && !hasExactTime(dropped)) overruled++;
      latest.set(place(dropped), dropped);
    }
    const current = new Map([...latest].filter(([key]) => this.cases.has(key)));
    const others = [...latest].filter(([key]) => !current.has(key)).map(([, answer]) => answer);
    const keysOf = (row) => JSON.stringify(row?.slice(0, -1));
    const answered = new Set([...current.keys()].map((version) => keysOf(this.cases.get(version).row)));
    const setAside = others.filter(({ version, row }) => version && !answered.has(keysOf(row))).length;
    return { current, others, setAside, overruled };
  }

  give(entry, label, earlier) {
    const isDated = earlier && hasExactTime(earlier);
    // Later than the answer that it changes, even where that came from a clock which runs ahead.
    const at = new Date(Math.max(Date.now(), isDated ? Date.parse(earlier.at) + 2 : 0)).toISOString();
    const replaces = isDated ? earlier.replaces : earlier?.label;
    this.stored.write([...this.stored.read(), [entry.version, label, at, entry.row, replaces]]);
  }

  // The place in the storage of the newest label that can be taken back. An exported one can only be changed.
  undoable() {
    const dropped = new Map(this.dropped.map((answer) => [answer.version, answer]));
    const exported = new Set(this.exported.read());
    const isOnlyHere = (answer) =>
      !exported.has(answer.at) && (!dropped.has(answer.version) || supersedes(answer, dropped.get(answer.version)));
    return this.stored.read().map(asAnswer).findLastIndex((answer) => this.cases.has(answer.version) && isOnlyHere(answer));
  }

  takeBack() {
    const [labels, place] = [this.stored.read(), this.undoable()];
    if (place < 0) return null;
    this.stored.write(labels.toSpliced(place, 1));
    return asAnswer(labels[place]);
  }

  // Named by the moment, so that dropping it never overwrites an earlier one.
  download() {
    const { current, others } = this.read();
    const today = [...this.cases.values()].filter(({ version }) => current.has(version));
    today.sort((a, b) => a.position - b.position);
    const answers = [...today.map(({ version, row }) => ({ ...current.get(version), row })), ...others];
    const rows = answers
      .filter(({ row }) => row)
      .map(({ row, label, at, replaces }) => [...row, label, this.rater, at, replaces, label]);
    if (rows.length === 0) return 0;
    this.exported.write(this.stored.read().map((answer) => asAnswer(answer).at).filter(Boolean));
    const header = [...site.lanes[this.lane].review.columns, "rater", "labelled_at", "replaces", "exported_as"];
    const lines = [header, ...rows].map((row) => `${row.map(csvCell).join(",")}\r\n`);
    // Without the byte order mark, Excel misreads Korean and Chinese names.
    const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
    const name = [...this.rater.replace(/[^\p{L}\p{M}\p{N}_-]+/gu, "_")].slice(0, 40).join("");
    const moment = new Date().toISOString().replace(/\D/g, "").replace(/^\d{8}/, "$&-");
    element("a", { href, download: `${this.lane}-${name}-${moment}.csv` }).click();
    return rows.length;
  }
}

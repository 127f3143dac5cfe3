// The pad's state, and what each control does to it. All recognition happens in Python.
//
// A state is {examples: [{name, picture}], strokes, query}, where pictures are data URLs, and `query`
// is the picture on the paper. No state is ever altered, so undoing is going back to the one before.

import { Paper, pictureOf } from "./paper.js";
import { readPicture, readyMade } from "./pictures.js";
import { Python } from "./python.js";
import { $, showAnswer, showExamples, showLoading, showPaper } from "./view.js";

const KEY = `tinymatch-pad:${new URL("../..", import.meta.url).pathname}`;
const BLANK = { strokes: [], query: null };
const MOST_EXAMPLES = 200;

const earlier = [];
let state = { examples: null, ...BLANK };
let reply = null; // Python's, to the present state or to one with the same examples
let asking = false;

const paper = new Paper($("canvas"), (stroke) => {
  const strokes = [...state.strokes, stroke];
  change({ strokes, query: pictureOf(strokes) });
});
const python = new Python((news) => {
  showLoading(news);
  if (news.ready || news.failed) show(state);
});

function change(changes) {
  if (changes.examples?.length > MOST_EXAMPLES) {
    return warn(`The pad holds ${MOST_EXAMPLES} examples at most. Remove some first.`);
  }
  earlier.push(state);
  go({ ...state, ...changes });
}

function go(next) {
  warn("");
  if (next.examples !== state.examples) store(next.examples);
  show(next);
}

function show(next) {
  if (next.examples !== state.examples) showExamples(next.examples, controls);
  if (next.examples !== state.examples || !next.query || !state.query) reply = null;
  state = next;
  paper.show(state.strokes);
  showPaper(state, earlier.length > 0);
  showAnswer(state, reply, python.ready);
  $("download").disabled = !python.ready;
  ask();
}

// One question at a time. If the state has moved on when the reply comes, ask about the new one.
async function ask() {
  if (asking || !python.ready) return;
  const asked = state;
  asking = $("content").ariaBusy = true;
  const result = await python.call("answer", { examples: asked.examples, query: asked.query });
  asking = $("content").ariaBusy = false;
  if (asked !== state) return ask();
  showAnswer(state, (reply = result), python.ready);
  dispatchEvent(new CustomEvent("answered", { detail: reply }));
}

function warn(message) {
  $("notice").textContent = message;
}

const orWarn = (work) => (...given) => work(...given).catch((error) => warn(error.message));

function store(examples) {
  try {
    localStorage.setItem(KEY, JSON.stringify(examples));
  } catch {
    warn("The browser has no room to keep these examples past a reload. Download them.");
  }
}

function stored() {
  try {
    return JSON.parse(localStorage.getItem(KEY)) ?? [];
  } catch {
    return [];
  }
}

const tidy = (name) => name.normalize().replace(/\s+/g, " ").trim();

const controls = {
  keep(name) {
    change({ examples: [...state.examples, { name, picture: state.query }], ...BLANK });
    $("canvas").focus({ preventScroll: true }); // ready for the next drawing
  },
  remove(index) {
    change({ examples: state.examples.filter((_, i) => i !== index) });
  },
  rename(from, field) {
    const name = tidy(field.value);
    if (!name) return void (field.value = from);
    const renamed = (example) => (example.name === from ? { ...example, name } : example);
    setTimeout(() => change({ examples: state.examples.map(renamed) })); // once the focus has moved
  },
};

$("naming").onsubmit = (event) => {
  event.preventDefault();
  const name = tidy($("name").value);
  $("name").value = "";
  name ? controls.keep(name) : $("name").reportValidity();
};
$("clear").onclick = () => change(BLANK);
$("undo").onclick = () => go(earlier.pop());
$("forget").onclick = () => change({ examples: [] });
$("as-seen").onchange = () => showAnswer(state, reply, python.ready);
$("retry").onclick = () => {
  showLoading({});
  python.start();
};

$("download").onclick = async () => {
  const archive = await python.call("archive", { examples: state.examples });
  if (archive) Object.assign(document.createElement("a"), { href: archive, download: "symbols.zip" }).click();
};

$("ready-made").onclick = orWarn(async () => {
  const [support, queries] = await Promise.all([readyMade("support"), readyMade("queries")]);
  const absent = support.filter(({ picture }) => !state.examples.some((e) => e.picture === picture));
  change({ examples: [...state.examples, ...absent], query: state.query ?? queries[0].picture });
  const sample = ({ name, picture }) => {
    const button = document.createElement("button");
    button.append(Object.assign(new Image(), { src: picture, alt: `Try the ${name} picture` }));
    button.onclick = () => change({ ...BLANK, query: picture });
    return button;
  };
  $("samples").lastElementChild.replaceChildren(...queries.map(sample));
  $("samples").hidden = false;
});

// Pictures dropped on a symbol become its examples. Elsewhere, one is a query, and several are
// examples named for their files, as in a folder that `predict` takes.
const receive = orWarn(async (files, name) => {
  if (files.length > MOST_EXAMPLES) throw new Error(`The pad holds ${MOST_EXAMPLES} examples at most.`);
  const added = [];
  for (const file of files) {
    const own = tidy(file.name.replace(/\.\w+$/, "")) || file.name;
    added.push({ name: name ?? own, picture: await readPicture(file) });
  }
  if (name || added.length > 1) change({ examples: [...state.examples, ...added] });
  else if (added.length) change({ ...BLANK, query: added[0].picture });
});
const symbolUnder = (event) => event.target.closest?.(".symbol");
const unmark = () => document.querySelector(".receiving")?.classList.remove("receiving");

$("choose").onclick = () => $("file").click();
$("file").onchange = () => receive([...$("file").files]).then(() => ($("file").value = ""));
addEventListener("dragleave", unmark);
addEventListener("dragover", (event) => {
  event.preventDefault();
  unmark();
  (symbolUnder(event) ?? $("paper")).classList.add("receiving");
});
addEventListener("drop", (event) => {
  event.preventDefault();
  unmark();
  receive([...event.dataTransfer.files], symbolUnder(event)?.dataset.name);
});

// Another tab has changed the examples. Undoing from here would lose its work.
addEventListener("storage", ({ key }) => {
  if (key !== KEY) return;
  earlier.length = 0;
  show({ ...state, examples: stored() });
});

show({ ...state, examples: stored() });
python.start();

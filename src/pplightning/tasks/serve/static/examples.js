// The examples of a model that can be taught.

import {$, element} from "./page.js";
import {show} from "./pictures.js";

const MOST_CHIPS = 30;

/** `teach(label)` and `remove(example)` are called for the user's clicks. */
export function showExamples(model, teach, remove) {
  const {examples, classes, style} = model, chips = $("#known");
  $("#lesson").hidden = examples === null;
  $("#taught").hidden = !examples?.length;
  if (examples === null) return;

  const offered = classes.length > MOST_CHIPS ? [] : classes;
  if (chips.dataset.classes !== JSON.stringify(offered)) {  // or a chip would lose the focus
    chips.dataset.classes = JSON.stringify(offered);
    chips.replaceChildren(...offered.map((label) => element("button", {
      type: "button", textContent: `+ ${label}`, title: `Teach it as “${label}”`, onclick: () => teach(label),
    })));
  }

  const lists = new Map(classes.map((label) => [label, element("ul")]));
  for (const example of examples) {
    const picture = element("div", {className: "picture", title: example.name});
    const title = `Remove ${example.name}, an example of “${example.label}”`;
    const button = element("button", {textContent: "×", title, ariaLabel: title, onclick: () => remove(example)});
    show(picture, example.picture, style);
    lists.get(example.label).append(element("li", {className: example.taught ? "taught" : ""}, picture, button));
  }
  $("#examples").replaceChildren(...classes.map((label, place) => {
    const list = lists.get(label), count = model.counts[place];
    const shown = list.children.length < count ? `${list.children.length} of ${count}` : count;
    return element("div", {}, element("h3", {}, `${label} `, element("small", {textContent: shown})), list);
  }));
}

export function showSaved(run) {
  $("#saved").replaceChildren(...run ? [
    "Saved. Give this folder to infer.py as model=, or to train.py as extend=.", element("code", {textContent: run}),
  ] : []);
}

// Which objects are shown, and the counts on the buttons that choose them.

import { capital, colour, element, write } from "./words.js";

const GROUPS = {
  active: (object) => object.verdict !== "dismissed",
  open: (object) => object.verdict === null,
  confirmed: (object) => object.verdict === "confirmed",
  dismissed: (object) => object.verdict === "dismissed",
};

export class Filters {
  #chips = new Map();
  #tabs = [...document.querySelectorAll("#verdicts button")];
  #score = document.querySelector("#score");
  #group = "active";
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    this.#score.oninput = onChange;
    for (const tab of this.#tabs) {
      tab.onclick = () => {
        this.#group = tab.dataset.show;
        onChange();
      };
    }
  }

  apply(objects) {
    const sure = objects.filter((object) => object.score * 100 >= this.#score.valueAsNumber);
    write(document.querySelector("#score-value"), this.#score.value);
    const counts = new Map([...this.#chips.keys()].map((label) => [label, 0]));
    for (const { label } of sure.filter(GROUPS[this.#group])) counts.set(label, (counts.get(label) ?? 0) + 1);
    for (const [label, count] of counts) write(this.#chip(label).lastChild, String(count));
    const labels = new Set(objects.map((object) => object.label));
    for (const [label, chip] of this.#chips) chip.hidden = !labels.has(label);

    const wanted = sure.filter((object) => this.#chips.get(object.label)?.ariaPressed !== "false");
    for (const tab of this.#tabs) {
      tab.ariaPressed = String(tab.dataset.show === this.#group);
      write(tab.lastChild, String(wanted.filter(GROUPS[tab.dataset.show]).length));
    }
    return wanted.filter(GROUPS[this.#group]);
  }

  #chip(label) {
    if (!this.#chips.has(label)) {
      const chip = element("button");
      chip.append(element("i"), `${capital(label)} `, element("b"));
      chip.firstChild.style.background = colour(label);
      chip.ariaPressed = "true";
      chip.onclick = () => {
        chip.ariaPressed = String(chip.ariaPressed !== "true");
        this.#onChange();
      };
      document.querySelector("#classes")[label === "person" ? "prepend" : "append"](chip);
      this.#chips.set(label, chip);
    }
    return this.#chips.get(label);
  }
}

// The list of objects. Cards are kept and updated in place, so that no tap is lost.

import { ago, capital, clock, colour, percent, title, write } from "./words.js";

const PICTURE_WORDS = { none: "No picture", failed: "No answer. Try again" };
const HEIGHT_WORDS = {
  home: "height above take-off",
  terrain: "the autopilot's terrain",
  rangefinder: "the rangefinder",
  elevation: "the elevation file",
};

export class Cards {
  #list = document.querySelector("#objects");
  #cards = new Map();
  #actions;

  constructor(actions) {
    this.#actions = actions;
  }

  show(objects, { chosen, now, receiveOnly }) {
    const wanted = new Set(objects.map((object) => object.track));
    for (const [track, card] of this.#cards) {
      if (!wanted.has(track)) {
        card.remove();
        this.#cards.delete(track);
      }
    }
    // A new find must not slide another card's Dismiss under the pointer.
    const holdStill = matchMedia("(hover: hover)").matches && this.#list.querySelector(".actions:hover");
    objects.forEach((object, index) => {
      const card = this.#cards.get(object.track) ?? this.#create(object.track);
      if (holdStill) {
        if (!card.isConnected) this.#list.append(card);
      } else if (this.#list.children[index] !== card) {
        this.#list.insertBefore(card, this.#list.children[index] ?? null);
      }
      card.classList.toggle("chosen", object.track === chosen);
      describe(card, object, now);
      showPicture(card, object, receiveOnly);
    });
  }

  reveal(track) {
    this.#cards.get(track)?.scrollIntoView({ block: "nearest" });
  }

  #create(track) {
    const card = document.querySelector("#card").content.firstElementChild.cloneNode(true);
    card.dataset.track = track;
    card.onclick = ({ target }) => {
      const { verdict } = target.dataset;
      if (verdict) return this.#actions.order(track, target.ariaPressed === "true" ? "open" : verdict);
      if (target.closest(".picture:enabled")) this.#actions.order(track, "thumbnail");
      this.#actions.choose(track);
    };
    card.onkeydown = ({ key, target }) => key === "Enter" && target === card && card.click();
    this.#cards.set(track, card);
    return card;
  }
}

function describe(card, object, now) {
  const put = (name, text) => write(card.querySelector(name), text);
  card.querySelector("i").style.background = colour(object.label);
  put(".name", title(object));
  put(".score", percent(object.score) + (object.moving ? " · moving" : ""));
  put(".when", `Since ${clock(object.first_seen)} · ${ago(now - object.time)}`);
  if (object.lat === null) {
    put(".where", "Position unknown");
    put(".detail", `${percent(object.inFrame[0])} across, ${percent(object.inFrame[1])} down the picture`);
  } else {
    put(".where", `${object.lat.toFixed(6)}, ${object.lon.toFixed(6)} ±${Math.ceil(object.error_m)}\u00a0m`);
    put(".detail", `Ground level from ${HEIGHT_WORDS[object.height_source]}`);
  }
  for (const button of card.querySelectorAll("[data-verdict]")) {
    const pressed = button.dataset.verdict === object.verdict;
    button.ariaPressed = String(pressed);
    write(button, capital(button.dataset.verdict).replace(/ed$/, pressed ? "ed" : ""));
  }
}

function showPicture(card, { track, thumbnail, progress }, receiveOnly) {
  const button = card.querySelector(".picture");
  const [image, words] = button.children;
  const ready = thumbnail === "ready";
  if (ready && image.hidden) image.src = `thumbnails/${track}?${Date.now()}`;
  image.hidden = !ready;
  words.hidden = ready;
  button.disabled = receiveOnly;
  button.title = receiveOnly ? "A receive-only link cannot ask for pictures" : "Ask the drone for its best picture";
  const idle = receiveOnly ? "Receive only" : "Get picture";
  write(words, thumbnail === "waiting" ? percent(progress) : PICTURE_WORDS[thumbnail] ?? idle);
}

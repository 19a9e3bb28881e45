// The frame at the cursor, and playing through the steps.

import { get, set } from "viewer/address.js";
import { lastStep, pin, pinned, step } from "viewer/cursor.js";
import { byId, fill, link } from "viewer/dom.js";
import { explanation } from "viewer/errors.js";
import { bindSelect } from "viewer/fields.js";
import { revision } from "viewer/run.js";
import { Cell, watch } from "viewer/signals.js";
import { ask, isServed } from "viewer/source.js";

const MILLISECONDS_A_STEP = 40;
const MILLISECONDS_BETWEEN_ASKING = 250;
const NONE = "none";

const sleep = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/** `open` gives the open episode, or null. */
export function startPicture(open) {
  const [figure, image] = [byId("picture"), byId("frame")];
  const status = figure.querySelector(".status");
  let wanted = null;
  // What was last asked for, and whether that failed.
  let shown = null;
  let showing = null;

  const options = () => [
    ...(open()?.pictures ?? []).map((name) => [name, name]),
    [NONE, "No picture"],
    ...(isServed ? [["replay", "Render by replay"]] : []),
  ];

  function chosen() {
    const names = options().map(([name]) => name);
    return names.includes(get("picture")) ? get("picture") : names[0];
  }

  /** After a failure, the other steps are not asked for until the data has changed. */
  function isDue() {
    if (!isSamePicture(wanted, shown)) return wanted !== null;
    return shown.hasFailed ? wanted.revision !== shown.revision : wanted.step !== shown.step;
  }

  /** Asks for one frame at a time. No request waits for a replay, so that one can be left. */
  async function catchUp() {
    while (isDue()) {
      const own = wanted;
      figure.setAttribute("aria-busy", "true");
      const asked = { key: own.key, name: own.name, step: own.step };
      const [{ value, reason }] = await Promise.allSettled([ask("frame", asked)]);
      figure.setAttribute("aria-busy", "false");
      if (!isSamePicture(own, wanted)) continue;
      if (value?.pending) {
        const stop = link("Stop", "stop", () => set({ picture: NONE }));
        if (!byId("caption").querySelector("button")) draw({}, null, ["Replaying… ", stop]);
        await sleep(MILLISECONDS_BETWEEN_ASKING);
        continue;
      }
      shown = { ...own, hasFailed: Boolean(reason) };
      const caption =
        value && `Step ${own.step}: ${value.png ? value.caption : "There is no frame"}`;
      draw(value ?? {}, reason, caption);
    }
    showing = null;
  }

  function draw({ png }, error, caption) {
    image.hidden = !png;
    if (png) image.src = `data:image/png;base64,${png}`;
    fill(byId("caption"), caption);
    fill(status, error && explanation(error));
  }

  bindSelect("picture", { id: "picture-name", options, value: chosen });
  const toggleSize = () => set({ large: get("large") ? null : 1 });
  image.onclick = byId("large").onclick = toggleSize;
  addEventListener("keydown", ({ key }) => key === "Escape" && set({ large: null }));
  watch(() => {
    const [key, name] = [open()?.key, chosen()];
    const before = wanted;
    wanted = key && name !== NONE ? { key, name, step: step(), revision: revision.get() } : null;
    if (!isSamePicture(wanted, before)) {
      shown = null;
      draw({}, null, null);
    }
    byId("picture-name").hidden = options().length === 1;
    figure.hidden = !wanted;
    const isLarge = Boolean(wanted && get("large"));
    byId("episode").classList.toggle("large", isLarge);
    fill(byId("large"), isLarge ? "Smaller" : "Larger");
    if (isDue()) showing ??= catchUp();
  });
  startPlayer(() => showing);
}

const isSamePicture = (one, other) =>
  Boolean(one && other) && one.key === other.key && one.name === other.name;

/** `frameShown` gives a promise of the frame at the cursor. Whatever moves the cursor pauses. */
function startPlayer(frameShown) {
  const isPlaying = new Cell(false);
  let player = null;

  function pause() {
    player = null;
    isPlaying.set(false);
  }

  async function play() {
    const own = { episode: get("episode") };
    player = own;
    isPlaying.set(true);
    for (let at = step() < lastStep() ? step() : 0; at <= lastStep(); at++) {
      pin(at);
      await sleep(MILLISECONDS_A_STEP);
      await frameShown();
      if (player !== own || pinned() !== at || get("episode") !== own.episode) break;
    }
    if (player === own) pause();
  }

  byId("play").onclick = () => {
    byId("stack").focus({ preventScroll: true });
    if (player) pause();
    else play();
  };
  watch(() => fill(byId("play"), isPlaying.get() ? "Pause" : "Play"));
}

// The frame at the cursor, and playing through the steps.

import { get, set, watch } from "viewer/address.js";
import { byId, fill, setOptions } from "viewer/dom.js";
import { loader } from "viewer/loading.js";
import { ask, isServed } from "viewer/source.js";

const MILLISECONDS_A_STEP = 40;
const NONE = "none";

/** Returns a function that takes the open episode, or null. */
export function startPicture(cursor) {
  const [figure, select, image] = ["picture", "picture-name", "frame"].map(byId);
  let episode = null;
  let shown = null;
  let showing = Promise.resolve();
  let player = null;

  const wanted = () =>
    episode && select.value !== NONE
      ? { key: episode.key, name: select.value, step: cursor.step }
      : null;

  const load = loader(
    figure,
    async () => shown && { ...(await ask("frame", shown)), ...shown },
    (frame) => {
      // The episode may have changed while this was on its way.
      const isCurrent = frame !== null && frame.key === episode?.key;
      image.hidden = !(isCurrent && frame.png);
      if (!image.hidden) image.src = `data:image/png;base64,${frame.png}`;
      const text = frame?.png ? frame.caption : "There is no frame";
      fill(byId("caption"), isCurrent && `Step ${frame.step}: ${text}`);
    },
  );

  /** Asks for one frame at a time, and after a failure not for the other steps. */
  async function catchUp() {
    for (;;) {
      const next = wanted();
      const isSame = next?.key === shown?.key && next?.name === shown?.name;
      const hasFailed = figure.querySelector(".status").hasChildNodes();
      if (isSame && (hasFailed || next?.step === shown?.step)) return;
      if (!isSame) {
        image.hidden = true;
        fill(byId("caption"), "Loading…");
      }
      shown = next;
      await load();
    }
  }

  function show() {
    showing = showing.then(catchUp);
    return showing;
  }

  function offer() {
    const options = [
      ...(episode?.pictures ?? []).map((name) => [name, name]),
      [NONE, "No picture"],
      ...(isServed ? [["replay", "Render by replay"]] : []),
    ];
    setOptions(select, options, get("picture"));
    select.hidden = options.length === 1;
    figure.hidden = !wanted();
    if (episode?.key !== shown?.key) image.hidden = true;
    show();
  }

  function pause() {
    player = null;
    fill(byId("play"), "Play");
  }

  async function play() {
    const own = {};
    player = own;
    fill(byId("play"), "Pause");
    cursor.pin(cursor.pinned < cursor.last ? (cursor.pinned ?? 0) : 0);
    while (player === own && cursor.pinned !== null && cursor.pinned < cursor.last) {
      await Promise.all([show(), new Promise((done) => setTimeout(done, MILLISECONDS_A_STEP))]);
      if (player === own && cursor.pinned !== null) cursor.pin(cursor.pinned + 1);
    }
    if (player === own) pause();
  }

  byId("play").onclick = () => (player ? pause() : play());
  select.onchange = () => set({ picture: select.value });
  cursor.addEventListener("move", show);
  watch(["picture"], offer);
  return (opened) => {
    episode = opened;
    offer();
  };
}

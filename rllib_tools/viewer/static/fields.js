// Ties the page's fields to names in the address. `also` is set along with the name.

import { get, set } from "viewer/address.js";
import { byId, setOptions } from "viewer/dom.js";
import { askAgain } from "viewer/run.js";
import { watch } from "viewer/signals.js";

/** A text that counts once it is entered, left or cleared. With `live`, each key counts. */
export function bindText(name, { live = false, also = {} } = {}) {
  const field = byId(name);

  function enter() {
    if (field.value !== get(name)) set({ [name]: field.value, ...also }, { replace: live });
  }

  field.onchange = enter;
  field.oninput = () => (live || field.value === "") && enter();
  field.onkeydown = ({ key }) => {
    if (key === "Escape") field.value = "";
    if (key === "Enter" && field.value === get(name)) askAgain();
    if (key === "Escape" || key === "Enter") enter();
  };
  watch(() => {
    field.value = get(name);
  });
}

/** `options` gives pairs of value and text, unless page.html has them. */
export function bindSelect(name, { id = name, options, value = () => get(name), also = {} } = {}) {
  const select = byId(id);
  const own = [...select.options].map((option) => [option.value, option.textContent]);
  select.onchange = () => set({ [name]: select.value, ...also });
  watch(() => setOptions(select, options?.() ?? own, value()));
}

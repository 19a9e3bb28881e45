"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const episodes = report.episodes.map(
  ([trial, iteration, index, seed, total, length, ending, id, steps]) =>
    ({ trial, iteration, index, seed, total, length, ending, id, steps }),
);

const COLOURS = ["#2563eb", "#d9730d", "#0f8a6a", "#c0399f", "#7250d6", "#c8372d", "#0b87a8", "#77701a"];
const CHART_CONFIG = { displayModeBar: false, responsive: true, showTips: false };
const AXIS = { gridcolor: "#eceef2", zerolinecolor: "#d5dae1", tickfont: { size: 11, color: "#5b6676" } };

const byId = (id) => document.getElementById(id);
const colour = (position) => COLOURS[position % COLOURS.length];
// A value that is not finite arrives as text.
const isNumber = (value) => typeof value === "number";
const format = (value) => (isNumber(value) && !Number.isInteger(value) ? String(Number(value.toPrecision(5))) : String(value ?? ""));
// Plotly reads tags in its labels. All other text of a user's is set through textContent.
const asPlainLabel = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function chip(text, pressed, chipColour, onclick) {
  const button = element("button", text, { onclick });
  button.setAttribute("aria-pressed", pressed);
  button.style.setProperty("--colour", chipColour);
  return button;
}

function showNotes(id, notes) {
  byId(id).replaceChildren(...notes.map((note) => element("p", note)));
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

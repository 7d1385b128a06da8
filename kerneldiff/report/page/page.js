"use strict";
const filter = document.getElementById("filter");
const theme = document.getElementById("theme");
const things = [...document.querySelectorAll("[data-filter]")];
const texts = things.map((thing) => thing.textContent.toLowerCase());
filter.hidden = theme.hidden = false;

filter.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  things.forEach((thing, index) => {
    thing.hidden = !words.every((word) => texts[index].includes(word));
  });
  for (const section of document.querySelectorAll("section")) {
    const found = section.querySelector("[data-filter]:not([hidden])");
    section.hidden = !found;
    const fold = section.querySelector(":scope > details:not(.file)");
    if (fold) fold.open = words.length > 0;
  }
  const shown = things.filter((thing) => !thing.hidden).length;
  const count = words.length ? `${shown} of ${things.length} match` : "";
  document.getElementById("matches").textContent = count;
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== filter) {
    event.preventDefault();
    filter.focus();
  }
});

theme.addEventListener("click", () => {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
});

// A link to a line has to open the file that holds it.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  const file = link && document.getElementById(link.hash.slice(1)).closest("details");
  if (file) {
    file.open = true;
    file.hidden = file.closest("section").hidden = false;
  }
});

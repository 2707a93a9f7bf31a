// What the pages of profiles and of dumps share: their data, making elements, and the color scheme.
/* exported pageData, byId, element, onKey */
"use strict";

const byId = (id) => document.getElementById(id);
const pageData = JSON.parse(byId("data").textContent);

// Makes an element. A child that is a string becomes text, and never markup. An empty child is skipped.
function element(tag, properties, ...children) {
  const { style, ...others } = properties;
  const node = Object.assign(document.createElement(tag), others);
  Object.assign(node.style, style);
  node.append(...children.flat().filter(Boolean));
  return node;
}

// Handles a key anywhere on the page. Only Escape is handled while the user types.
function onKey(key, action) {
  window.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input[type=search], input[type=number], select");
    if (event.key !== key || event.ctrlKey || event.metaKey || event.altKey) return;
    if (isTyping && key !== "Escape") return;
    event.preventDefault();
    action(event);
  });
}

(function () {
  const root = document.documentElement;
  const button = element("button", { id: "theme", type: "button" });
  const choose = (isDark) => {
    root.dataset.theme = isDark ? "dark" : "light";
    button.textContent = isDark ? "Light" : "Dark";
    window.dispatchEvent(new Event("themechange"));
  };
  const preference = matchMedia("(prefers-color-scheme: dark)");
  preference.addEventListener("change", () => choose(preference.matches));
  button.addEventListener("click", () => choose(root.dataset.theme !== "dark"));
  document.querySelector("header").append(button);
  choose(preference.matches);
  for (const part of document.querySelectorAll(".needs-script")) part.hidden = false;
})();

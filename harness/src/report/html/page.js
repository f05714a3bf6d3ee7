const words = document.getElementById("words");
const attention = document.getElementById("attention");

function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  for (const item of document.querySelectorAll("[data-words]")) {
    const matches = wanted.every((word) => item.dataset.words.includes(word));
    item.hidden = !matches || (attention.checked && !("attention" in item.dataset));
  }
  for (const scenario of document.querySelectorAll("tbody")) {
    scenario.hidden = !scenario.querySelector("[data-words]:not([hidden])");
  }
  document.getElementById("nothing").hidden = Boolean(document.querySelector("tbody:not([hidden])"));
}

document.getElementById("filter").hidden = false;
document.getElementById("filter").addEventListener("input", filter);
filter();

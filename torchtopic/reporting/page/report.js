"use strict";
// Users' words enter the page through textContent alone.
const WORDS = 20;
const byId = (id) => document.getElementById(id);
const topics = JSON.parse(byId("data").textContent);
const groups = new Map();

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function describe(topic) {
  const heaviest = [...topic.words].sort((a, b) => b[1] - a[1]).slice(0, 3);
  return `${topic.topic}: ${topic.name || heaviest.map(([word]) => word).join(", ")}`;
}

function show() {
  const topic = topics.find((own) => own.topic === Number(byId("choice").value));
  const setting = Number(byId("relevance").value);
  const relevance = ([, own, usual]) => Math.log(own) - (1 - setting) * Math.log(usual);
  const words = [...topic.words].sort((a, b) => relevance(b) - relevance(a)).slice(0, WORDS);
  const longest = Math.max(...words.flatMap(([, own, usual]) => [own, usual]));
  byId("setting").textContent = setting.toFixed(2);
  byId("words").replaceChildren();
  for (const [word, own, usual] of words) {
    const row = add(byId("words"), "li");
    add(row, "span", { dir: "auto" }, word);
    const bars = add(row, "div", { title: `${own} in the topic, ${usual} in the corpus` });
    add(bars, "i", { class: "own", style: `width: ${(100 * own) / longest}%` });
    add(bars, "i", { class: "usual", style: `width: ${(100 * usual) / longest}%` });
  }
  for (const [number, group] of groups) group.classList.toggle("chosen", number === topic.topic);
}

for (const topic of topics) {
  const place = `translate(${100 * topic.x} ${-100 * topic.y})`;
  const group = add(byId("circles"), "g", { transform: place, "data-topic": topic.topic });
  add(group, "title", {}, describe(topic));
  add(group, "circle", { r: Math.min(28, Math.max(2, 50 * Math.sqrt(topic.share))) });
  add(group, "text", { "font-size": topics.length > 120 ? 3.2 : topics.length > 30 ? 5 : 8 }, topic.topic);
  group.addEventListener("click", () => {
    byId("choice").value = topic.topic;
    show();
  });
  groups.set(topic.topic, group);
}
for (const topic of [...topics].sort((a, b) => a.topic - b.topic)) {
  add(byId("choice"), "option", { value: topic.topic }, describe(topic));
}
byId("choice").value = topics[0].topic;
byId("choice").addEventListener("change", show);
byId("relevance").addEventListener("input", show);
show();

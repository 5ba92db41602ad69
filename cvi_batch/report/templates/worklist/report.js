// A saved page cannot know that no newer one came, but it can tell that it has grown old.
const overdue = document.getElementById("overdue");
overdue.hidden = Date.now() / 1000 < overdue.dataset.due;

const [search, urgency, showing] = ["search", "urgency", "showing"].map(id => document.getElementById(id));
const entries = [...document.querySelectorAll(".entry")];
function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const entry of entries) {
    const text = entry.textContent.toLowerCase();
    entry.hidden = !words.every(word => text.includes(word)) || !entry.classList.contains(urgency.value || "entry");
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector(".entry:not([hidden]), .left-out");
  }
  showing.textContent = `Showing ${entries.filter(entry => !entry.hidden).length} of ${entries.length}`;
}
if (search) {
  for (const control of [search, urgency]) control.addEventListener("input", filter);
  addEventListener("pageshow", filter);
}

// Every page works without this. It adds keys, remembers a name, and keeps the token out of the address bar.
const address = new URL(location);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

const by = document.getElementById("by");
if (by) {
  by.value = decodeURIComponent(document.cookie.match(/(?:^|; )by=([^;]*)/)?.[1] ?? "");
  by.addEventListener("input", () => (document.cookie = `by=${encodeURIComponent(by.value)}; path=/; samesite=strict`));
}

document.getElementById("print")?.addEventListener("click", () => print());

// A page that was left open overnight still knows the time.
const overdue = document.getElementById("overdue");
if (overdue) setInterval(() => (overdue.hidden &&= Date.now() / 1000 < overdue.dataset.due), 60_000);

const large = document.getElementById("large");
if (large) {
  const THUMBNAIL = {{ THUMBNAIL }};
  const warn = () => (document.getElementById("only-small").hidden = Math.max(large.naturalWidth, large.naturalHeight) !== THUMBNAIL);
  large.complete ? warn() : large.addEventListener("load", warn);
}

// After Done the next entry slides under the pointer, where the second half of a double click would close it unread.
const loaded = performance.now();
addEventListener("click", event => {
  const isTooSoon = event.detail > 1 || (address.searchParams.has("decided") && event.detail && performance.now() - loaded < 400);
  if (isTooSoon && event.target.closest("button[value=done]")) event.preventDefault();
});

function step(by) {
  const stops = [...document.querySelectorAll("[data-step]")];
  const around = document.activeElement.closest(".entry, figure, tr");
  const place = stops.findIndex(stop => around?.contains(stop));
  stops[place < 0 ? 0 : place + by]?.focus();
}

addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const scope = (event.key === "d" && document.activeElement.closest(".entry")) || document;
  const target = [...scope.querySelectorAll("[data-key]")].find(one => one.dataset.key === event.key);
  if (target?.matches("button")) target.focus(); // Enter then presses it, so that no stray key closes a leg
  else if (target) target.click();
  else if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else if (event.key === "/") document.getElementById("patient")?.focus();
  else return;
  event.preventDefault();
});

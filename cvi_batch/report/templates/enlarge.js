// Opens a picture over the page, from the data that the page already has. A dialog closes on Escape, and gives the focus back.
function enlarge(picture) {
  const dialog = document.createElement("dialog");
  dialog.className = "enlarged";
  dialog.ariaLabel = picture.alt;
  dialog.innerHTML = `
    <div class="tools"><p><bdi></bdi></p><button class="zoom">Zoom in</button><button class="close" autofocus>Close</button></div>
    <p class="warning">This page has only a small copy. Do not judge fine detail from it.</p>
    <div class="view" tabindex="0"><img></div>`;
  const [caption, zoom, close, warning, view, large] = ["bdi", ".zoom", ".close", ".warning", ".view", "img"].map(part => dialog.querySelector(part));
  caption.textContent = large.alt = picture.alt;
  large.src = picture.src;
  warning.hidden = Math.max(picture.naturalWidth, picture.naturalHeight) > {{ THUMBNAIL }};

  // Zooming in shows every pixel, and at least doubles the picture. The point (x, y) of the view comes to its middle.
  function toggleZoom(x = view.clientWidth / 2, y = view.clientHeight / 2) {
    const { clientWidth: width, clientHeight: height } = view;
    const fit = Math.min(width / picture.naturalWidth, height / picture.naturalHeight);
    const times = Math.max(2, 1 / fit);
    const isZoomed = view.classList.toggle("zoomed");
    zoom.textContent = isZoomed ? "Zoom out" : "Zoom in";
    large.style.width = isZoomed ? `${picture.naturalWidth * fit * times}px` : "";
    large.style.height = isZoomed ? `${picture.naturalHeight * fit * times}px` : "";
    view.scrollTo((view.scrollWidth - width) / 2 + (x - width / 2) * times, (view.scrollHeight - height) / 2 + (y - height / 2) * times);
    view.focus(); // so that the arrow keys move the picture
  }
  zoom.addEventListener("click", () => toggleZoom());
  large.addEventListener("click", event => toggleZoom(event.offsetX, event.offsetY));
  close.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

for (const picture of document.querySelectorAll("[data-enlarge]")) {
  Object.assign(picture, { role: "button", tabIndex: 0, ariaLabel: `Enlarge: ${picture.alt}` });
  picture.addEventListener("click", () => enlarge(picture));
  picture.addEventListener("keydown", event => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    enlarge(picture);
  });
}

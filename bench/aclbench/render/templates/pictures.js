// A picture answers for its marks. The page has their places, and knows nothing of how they were drawn.

const REACH = { mouse: 12, other: 24 }; // pixels from a pointer to a point
const COINCIDE = 3; // pixels within which points hide each other
const MOST_TOLD = 3; // while the tip follows the pointer, and cannot be scrolled
let dismiss = () => {}; // the tip on show

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function answer(figure) {
  const [frame, image, hint] = [".picture", "img", ".hint"].map((part) => figure.querySelector(part));
  const { parts, spots, tips } = JSON.parse(figure.dataset.spots);
  if (!spots.length) return;
  const ring = element("div", { className: "ring", hidden: true });
  const tip = element("div", { className: "tip", hidden: true, role: "status" });
  frame.append(ring);
  figure.append(tip);
  hint.hidden = false;
  let pinned = false;
  let current = -1; // the spot that the keyboard is at

  // In the window, as the picture now lies.
  function boxes() {
    const { left, top, width, height } = image.getBoundingClientRect();
    const [across, down] = [width / parts, height / parts];
    return spots.map(([told, x, y, w, h]) => {
      return { told, x: left + x * across, y: top + y * down, w: w * across, h: h * down };
    });
  }

  // The box under the pointer, or the nearest point and then those that it may hide.
  function hits({ clientX, clientY, pointerType }) {
    const every = boxes();
    const box = every.find(({ x, y, w, h }) => clientX >= x && clientX < x + w && clientY >= y && clientY < y + h);
    if (box) return [box];
    const away = ({ x, y }) => Math.hypot(x - clientX, y - clientY);
    const near = every.filter((spot) => !spot.w && away(spot) <= (REACH[pointerType] ?? REACH.other));
    near.sort((a, b) => away(a) - away(b));
    return near.filter(({ x, y }) => Math.hypot(x - near[0].x, y - near[0].y) <= COINCIDE);
  }

  function linkOf(told) {
    const [table, ...rows] = tips[told][1];
    if (!rows.length) return null;
    const link = element("a", { href: fragmentOfRows(table, rows) });
    link.append(rows.length > 1 ? `Show its ${rows.length.toLocaleString("en")} rows` : "Show its row");
    link.addEventListener("click", () => {
      if (link.hash === location.hash) goTo(link.hash.slice(1).split("&")[0]);
      hide();
    });
    return link;
  }

  function hide() {
    tip.hidden = ring.hidden = true;
    pinned = false;
  }

  function place({ x, y, w, h }) {
    const [outer, inner] = [figure, frame].map((part) => part.getBoundingClientRect());
    const margin = w ? 0 : 7;
    const around = { left: x - inner.left + frame.scrollLeft - margin, top: y - inner.top - margin };
    Object.assign(around, { width: w + 2 * margin, height: h + 2 * margin });
    for (const [name, pixels] of Object.entries(around)) ring.style[name] = `${pixels}px`;
    ring.classList.toggle("round", !w);
    const [below, above] = [y + h + 14, y - 14 - tip.offsetHeight];
    const top = below + tip.offsetHeight > innerHeight && above > 0 ? above : below;
    const left = Math.min(x + w / 2 - outer.left + 10, outer.width - tip.offsetWidth);
    Object.assign(tip.style, { left: `${Math.max(0, left)}px`, top: `${top - outer.top}px` });
  }

  function show(found, pin) {
    dismiss();
    dismiss = hide;
    if (!found.length) return;
    const each = [...new Set(found.map((spot) => spot.told))];
    const entries = each.slice(0, pin ? undefined : MOST_TOLD).map((told) => {
      const [name, ...lines] = tips[told][0];
      const link = pin && linkOf(told);
      const texts = lines.map((line) => element("span", {}, line));
      return element("p", {}, element("strong", {}, name), ...texts, ...(link ? [link] : []));
    });
    const more = each.length - entries.length;
    if (more) entries.push(element("p", { className: "note" }, `And ${more} more. Click for them all.`));
    tip.replaceChildren(...entries);
    tip.classList.toggle("pinned", (pinned = pin));
    tip.hidden = ring.hidden = false;
    tip.scrollTop = 0;
    place(found[0]);
  }

  image.addEventListener("pointermove", (event) => {
    if (event.pointerType !== "mouse") return;
    const found = hits(event);
    image.classList.toggle("pointing", found.length > 0);
    if (!pinned) show(found, false);
  });
  image.addEventListener("pointerleave", () => pinned || hide());
  // A mouse has shown the tip already, so its click goes on to the row unless there is a choice.
  let pointerType;
  image.addEventListener("pointerdown", (event) => (pointerType = event.pointerType));
  image.addEventListener("click", ({ clientX, clientY }) => {
    show(hits({ clientX, clientY, pointerType }), true);
    if (pointerType === "mouse" && pinned && tip.childElementCount === 1) tip.querySelector("a")?.click();
  });
  frame.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (event.key === "Enter" && pinned) tip.querySelector("a")?.click();
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    current = current < 0 && step < 0 ? spots.length - 1 : (current + step + spots.length) % spots.length;
    show([boxes()[current]], true);
    ring.scrollIntoView({ block: "nearest", inline: "nearest" });
    place(boxes()[current]);
  });
}

document.querySelectorAll("figure").forEach(answer);
addEventListener("keydown", (event) => event.key === "Escape" && dismiss());
addEventListener("click", (event) => event.target.closest("img, .tip") || dismiss());
let laidOutAt = innerWidth; // a phone changes its height as it scrolls
addEventListener("resize", () => laidOutAt !== (laidOutAt = innerWidth) && dismiss());

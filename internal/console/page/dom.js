// Building the page. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

// el("p.quiet", "text", child) makes an element with classes. Children that are null or false are left out.
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

// button is disabled for as long as its action runs.
export function button(name, label, action) {
  const element = el(name, label);
  element.type = "button";
  element.addEventListener("click", async () => {
    element.disabled = true;
    try {
      await action(element);
    } finally {
      element.disabled = false;
    }
  });
  return element;
}

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

const latest = new WeakMap();

// show fills place with what make returns, or with its error, unless a later call has overtaken it.
export async function show(place, make) {
  latest.set(place, make);
  place.setAttribute("aria-busy", "true");
  const content = await make().catch((error) => el("p.notice.bad", error.message));
  if (latest.get(place) === make) {
    place.replaceChildren(...[content].flat().filter(Boolean));
    place.removeAttribute("aria-busy");
  }
}

export const number = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const stamp = (time) => new Date(time).toISOString().replace("T", " ");

export function progressBar(job) {
  const bar = el("progress");
  if (job.scanned > 0) {
    Object.assign(bar, { max: job.total, value: job.scanned });
  }
  return bar;
}

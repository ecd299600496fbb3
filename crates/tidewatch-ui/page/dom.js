// Builds elements. Strings become text nodes, so nothing that the job sends is ever markup.

/** @typedef {Node | string | null | false} Child */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Makes an element's children look like `children`. Those that it has are updated in place, so the focus, the selection and
 * the scroll position survive. A child with `data-id` stays the same element when others come and go around it.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  const parent = byId(id);
  const hadFocus = parent.contains(document.activeElement);
  updateChildren(parent, html("div", {}, ...children));
  if (hadFocus && !parent.contains(document.activeElement)) parent.focus({ preventScroll: true });
}

/** @param {Node} parent */
function childrenByIdentity(parent) {
  const seen = new Map();
  return new Map([...parent.childNodes].map((child) => {
    const name = `${child.nodeName} ${child instanceof Element ? child.getAttribute("data-id") ?? child.id : ""}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return [`${seen.get(name)} ${name}`, child];
  }));
}

/** @param {Node} parent @param {Node} model */
function updateChildren(parent, model) {
  const [present, wanted] = [childrenByIdentity(parent), childrenByIdentity(model)];
  for (const [identity, child] of present) if (!wanted.has(identity)) child.remove();
  let next = parent.firstChild;
  for (const [identity, fresh] of wanted) {
    const child = present.get(identity) ?? fresh;
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
    if (child === fresh) continue;
    if (child instanceof Text) updateText(child, fresh.textContent ?? "");
    else updateElement(/** @type {HTMLElement} */ (child), /** @type {HTMLElement} */ (fresh));
  }
}

/** @param {Text} node @param {string} text */
function updateText(node, text) {
  if (node.data === text) return;
  const selection = getSelection();
  const wasSelected = selection?.type === "Range" && selection.anchorNode === node && selection.focusNode === node;
  node.data = text;
  if (wasSelected) selection.setBaseAndExtent(node, 0, node, text.length);
}

/** @param {HTMLElement} element @param {HTMLElement} model */
function updateElement(element, model) {
  // Whether a `details` is open is up to the user.
  for (const name of element.getAttributeNames()) if (name !== "open" && !model.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    // The page's security policy refuses a `style` attribute, and allows the property.
    if (name === "style") element.style.cssText = value;
    else if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
  updateChildren(element, model);
}

/** @param {number} share */
export function bar(share) {
  const filled = html("span", {});
  filled.style.width = `${Math.round(share * 100)}%`;
  return html("span", { class: "bar" }, filled);
}

/** @param {string} key */
export const keyButton = (key) => html("button", { class: "key", type: "button", "data-key": key }, html("bdi", {}, key || "(no key)"));

/**
 * Renders a message from the job, with the names between backticks set as code. Text in quotes is left as it is.
 * @param {string} text
 */
export const prose = (text) =>
  text.split(/("(?:[^"\\]|\\.)*"|`[^`]*`)/).map((part, index) => (index % 2 && part[0] === "`" ? html("code", {}, part.slice(1, -1)) : part));

/**
 * Renders why a record was rejected. The record that it quotes is the user's, so backticks in that are left as they are.
 * @param {string} text
 */
export function rejection(text) {
  const [reason, ...record] = text.split(" The record: ");
  return [...prose(reason), record.length > 0 && html("code", { class: "record" }, record.join(" The record: "))];
}

/** @param {string} text */
export const empty = (text) => html("p", { class: "empty" }, ...prose(text));

/**
 * A figure in a `dl`.
 * @param {string} name
 * @param {Child} value
 * @param {string} [tone]
 */
export const figure = (name, value, tone = "") => html("div", { class: tone, "data-id": name }, html("dt", {}, name), html("dd", {}, value));

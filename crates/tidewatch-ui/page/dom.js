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
 * Replaces an element's children, unless the focus or the user's selection is among them and would be lost.
 * @param {string} id
 * @param {Node[]} children
 */
export function show(id, ...children) {
  const [parent, selection] = [byId(id), getSelection()];
  const hasFocus = parent !== document.activeElement && parent.contains(document.activeElement);
  if (!hasFocus && !(selection?.type === "Range" && parent.contains(selection.anchorNode))) parent.replaceChildren(...children);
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

/** @param {string} text */
export const empty = (text) => html("p", { class: "empty" }, text);

// A run's output as it arrives.

import { card, empty, h } from "./dom.js";
import { plain } from "./format.js";

/** More than this would make the page slow. */
const MAX_CHARACTERS = 300_000;
// eslint-disable-next-line no-control-regex
const TERMINAL_STYLING = /\x1b\[[\d;]*m|\r(?=\n)/g;

/**
 * @param {Element} root
 * @returns {(entry: LogEntry) => void}
 */
export function logPanel(root) {
  const text = h("pre.log", { tabindex: 0, role: "log", "aria-label": "Output", "aria-live": "off" });
  const [nothing, cut] = [
    empty("Nothing has been printed."),
    h("p.faint", { hidden: true }, "Only the end is shown; offhost logs prints all of it."),
  ];
  root.append(card("Log", nothing, cut, text));
  // A character may be split between two entries.
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  let [characters, frame] = [0, 0];

  return (entry) => {
    const bytes = entry.base64
      ? Uint8Array.from(atob(entry.base64), (byte) => byte.charCodeAt(0))
      : new TextEncoder().encode(entry.text ?? "");
    const piece = plain(decoders[entry.stream].decode(bytes, { stream: true }).replace(TERMINAL_STYLING, "")).slice(
      -MAX_CHARACTERS,
    );
    // Laying the text out once a frame is enough.
    if (!frame) {
      const isAtEnd = text.scrollTop + text.clientHeight >= text.scrollHeight - 8;
      frame = requestAnimationFrame(() => {
        frame = 0;
        if (isAtEnd) text.scrollTop = text.scrollHeight;
      });
    }
    nothing.remove();
    text.append(h(`span.${entry.stream}`, null, piece));
    for (characters += piece.length; characters > MAX_CHARACTERS && text.firstChild; text.firstChild.remove()) {
      characters -= text.firstChild.textContent?.length ?? 0;
      cut.removeAttribute("hidden");
    }
  };
}

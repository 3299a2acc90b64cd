// Draws every part of the page again whenever the screen changes.

import { drawAdvice, drawReasons } from "./advice.js";
import { drawDecision } from "./decision.js";
import { drawForm } from "./form.js";
import { drawFrame } from "./frame.js";
import { drawNotice } from "./notice.js";
import { drawPicker } from "./picker.js";
import { screen, update, updates } from "./screen.js";
import { drawSurface } from "./surface.js";

updates.addEventListener("change", () => {
  drawFrame(screen);
  drawNotice(screen);
  if (!screen.schema) return;
  for (const draw of [drawPicker, drawForm, drawDecision, drawAdvice, drawReasons, drawSurface]) draw(screen);
});
update();

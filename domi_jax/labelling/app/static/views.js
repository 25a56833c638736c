// The views, in the order of their tabs. Each adds itself to the shell.

import "./labelling.js";
import "./review.js";
import "./browse.js";
import "./classes.js";
import "./next.js";

// What a program gets from require("tools"): see tool_imports.js.
"use strict";

module.exports = require("./tools.js").tools;

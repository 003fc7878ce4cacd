// SPDX-License-Identifier: MIT
// An Express login that hashes the password, on its one thread, only if the user exists.
"use strict";

const crypto = require("crypto");
const express = require("express");

const app = express();
app.post("/login", express.urlencoded({ extended: false }), (request, response) => {
  if (request.body.user === "alice") {
    crypto.pbkdf2Sync(request.body.password, "salt", Number(request.query.rounds), 32, "sha256");
  }
  response.status(401).send("wrong user or password");
});
app.get("/ping", (request, response) => response.send("pong"));
app.listen(Number(process.argv[2]), "127.0.0.1");

<?php
// SPDX-License-Identifier: MIT
// A PHP login that hashes the password only if the user exists.

if ($_POST["user"] === "alice") {
    hash_pbkdf2("sha256", $_POST["password"], "salt", (int) $_GET["rounds"]);
}
http_response_code(401);
echo "wrong user or password";

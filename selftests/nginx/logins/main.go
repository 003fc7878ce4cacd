// SPDX-License-Identifier: MIT

// A Go login that hashes the password only if the user exists.
package main

import (
	"crypto/sha256"
	"log"
	"net/http"
	"os"
	"strconv"
)

func login(reply http.ResponseWriter, request *http.Request) {
	if request.FormValue("user") == "alice" {
		rounds, _ := strconv.Atoi(request.FormValue("rounds"))
		digest := sha256.Sum256([]byte(request.FormValue("password")))
		for ; rounds > 0; rounds-- {
			digest = sha256.Sum256(digest[:])
		}
	}
	if request.FormValue("crash") != "" {
		panic(http.ErrAbortHandler)
	}
	http.Error(reply, "wrong user or password", http.StatusUnauthorized)
}

func main() {
	http.HandleFunc("/login", login)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}

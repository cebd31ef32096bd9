package admin_test

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
)

func Example() {
	store, err := brock.Open("data", brock.Options{})
	if err != nil {
		log.Fatal(err)
	}

	// For `brock --dir data ...` on this machine.
	go func() { log.Print(admin.ServeSocket(context.Background(), store, admin.Options{})) }()

	// For the page, Prometheus, and `brock --server http://localhost:8080/brock ...`.
	handler, err := admin.NewHandler(store, admin.Options{Secret: os.Getenv("BROCK_SECRET")})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/brock/", handler)
	log.Fatal(http.ListenAndServe("localhost:8080", mux))
}

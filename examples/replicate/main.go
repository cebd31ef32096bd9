// Replicate loses its disk. It starts a service that takes orders and ships them, kills that, deletes
// its directory, and starts it again. Every order and every shipment that was confirmed is still there.
//
// The service is in service.go. It is the same program for the first start, a restart and an empty volume.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

// confirmationsPerLife is how many orders and shipments the service confirms before it is killed.
const confirmationsPerLife = 200

func main() {
	root := flag.String("serve", "", "run the service in this directory, and not the demonstration")
	flag.Parse()
	run := demonstrate
	if *root != "" {
		run = func(ctx context.Context) error { return serve(ctx, dataIn(*root), replicaIn(*root)) }
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// In real life the replica is on another disk, or in a bucket.
func replicaIn(root string) string { return filepath.Join(root, "replica") }
func dataIn(root string) string    { return filepath.Join(root, "data") }

func demonstrate(ctx context.Context) (err error) {
	root, err := os.MkdirTemp("", "brock-replicate-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()

	var confirmed tally
	for range 3 {
		if err := confirmed.watchOneLife(ctx, root); err != nil {
			return err
		}
		if err := os.RemoveAll(dataIn(root)); err != nil {
			return err
		}
		fmt.Printf("== killed the service and deleted its store, with %d orders and %d shipments confirmed\n", confirmed.taken, confirmed.shipped)
	}
	fmt.Println("every confirmed order was kept, and none was shipped again once that was confirmed")
	return nil
}

// A tally has the last order that the service has confirmed as taken, and as shipped.
type tally struct{ taken, shipped uint64 }

// watchOneLife runs the service until it has confirmed enough, and kills it.
func (t *tally) watchOneLife(ctx context.Context, root string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	service := exec.CommandContext(ctx, program, "-serve", root)
	service.Stderr = os.Stderr
	out, err := service.StdoutPipe()
	if err != nil {
		return err
	}
	if err := service.Start(); err != nil {
		return err
	}
	count := 0
	for lines := bufio.NewScanner(out); lines.Scan(); count++ {
		err = errors.Join(err, t.hear(lines.Text()))
		if count == confirmationsPerLife {
			kill()
		}
	}
	if ended := service.Wait(); count <= confirmationsPerLife {
		return fmt.Errorf("the service has ended by itself: %w", ended)
	}
	return err
}

// hear takes one line of the service's, and checks it against what was confirmed before.
func (t *tally) hear(line string) error {
	var event string
	var order uint64
	if _, err := fmt.Sscan(line, &event, &order); err != nil {
		return err
	}
	switch event {
	case "holds":
		fmt.Printf("the service starts with %d orders\n", order)
		if order < t.taken {
			return fmt.Errorf("the orders from %d to %d are lost", order+1, t.taken)
		}
	case "taken":
		t.taken = order
	case "shipped":
		if order <= t.shipped {
			return fmt.Errorf("order %d has been shipped again", order)
		}
		t.shipped = order
	}
	return nil
}

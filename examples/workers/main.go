// Workers runs a server and three workers, each in a process of its own. While orders
// come in, it kills a worker and then the server. Every order still gets exactly one invoice.
//
// The processes are this program again, with -server or -worker.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/remote"
)

const orderCount = 1500

func main() {
	dir := flag.String("server", "", "be the server of this directory")
	name := flag.String("worker", "", "be the worker of this name")
	address := flag.String("address", "127.0.0.1:0", "the server's address")
	flag.Parse()

	ctx := context.Background()
	var err error
	switch {
	case *dir != "":
		err = serve(ctx, *dir, *address)
	case *name != "":
		err = work(ctx, *name, "http://"+*address)
	default:
		err = run(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A demo has the processes, and stands for their operator.
type demo struct {
	dir, address  string
	secret, token string
	server        *exec.Cmd
	workers       []*exec.Cmd
}

func run(ctx context.Context) (err error) {
	d := &demo{address: "127.0.0.1:0", secret: rand.Text()}
	if d.dir, err = os.MkdirTemp("", "brock-workers-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
	defer func() { kill(append(d.workers, d.server)...) }()

	if err := d.startServer(ctx); err != nil {
		return err
	}
	if err := d.createToken(ctx); err != nil {
		return err
	}
	for i := range 3 {
		worker, _, err := d.start(ctx, "BROCK_TOKEN="+d.token, "-worker", fmt.Sprint("worker-", i+1))
		if err != nil {
			return err
		}
		d.workers = append(d.workers, worker)
	}
	fmt.Println("a server and 3 workers are running")

	client, err := remote.Open(remote.Options{URL: "http://" + d.address, Token: d.token, Logger: quiet})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	return d.watchOrders(ctx, client)
}

// watchOrders publishes the orders, and does the killing as their invoices come in.
func (d *demo) watchOrders(ctx context.Context, client *remote.Client) error {
	invoices := make(chan brock.Record, 2*orderCount)
	follower, err := client.Follow(ctx, "invoices", func(r brock.Record) { invoices <- r })
	if err != nil {
		return err
	}
	published := make(chan error, 1)
	go func() { published <- publishOrders(ctx, client) }()

	counts := map[string]int{}
	for len(counts) < orderCount {
		counts[(<-invoices).Key]++
		switch len(counts) {
		case orderCount / 3:
			fmt.Println("killing worker-1 after", len(counts), "invoices")
			kill(d.workers[0])
		case orderCount * 2 / 3:
			fmt.Println("killing the server after", len(counts), "invoices, and starting it again")
			kill(d.server)
			if err := d.startServer(ctx); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(<-published, follower.Sync(ctx)); err != nil {
		return err
	}
	for range len(invoices) {
		counts[(<-invoices).Key]++
	}
	for order, count := range counts {
		if count != 1 {
			return fmt.Errorf("order %s has %d invoices", order, count)
		}
	}
	fmt.Println("each of the", len(counts), "orders has exactly one invoice")
	return nil
}

// publishOrders needs no retries of its own. A Publish waits for the server, and is stored once.
func publishOrders(ctx context.Context, client *remote.Client) error {
	orders, err := client.Publisher(ctx, "orders")
	for n := 0; n < orderCount && err == nil; n++ {
		_, err = orders.Publish(ctx, brock.Message{Key: fmt.Sprint("A-", n), Payload: []byte(`{"cents":1250}`)})
	}
	return err
}

// createToken does what "brock token create --name billing --topic orders,invoices --allow publish,consume" does.
func (d *demo) createToken(ctx context.Context) error {
	body := []byte(`{"name": "billing", "publish": ["orders", "invoices"], "consume": ["orders", "invoices"]}`)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+d.address+"/api/tokens", bytes.NewReader(body))
	if err != nil {
		return err
	}
	admin.Sign(request, body, d.secret)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	var created struct{ Token string }
	err = errors.Join(json.NewDecoder(response.Body).Decode(&created), response.Body.Close())
	d.token = created.Token
	return err
}

func (d *demo) startServer(ctx context.Context) (err error) {
	d.server, d.address, err = d.start(ctx, "BROCK_SECRET="+d.secret, "-server", d.dir)
	return err
}

// start runs this program in a role, and waits for the first word that it prints.
func (d *demo) start(ctx context.Context, variable string, args ...string) (_ *exec.Cmd, word string, _ error) {
	self, err := os.Executable()
	if err != nil {
		return nil, "", err
	}
	cmd := exec.CommandContext(ctx, self, append(args, "-address", d.address)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), variable), os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, "", err
	}
	_, err = fmt.Fscanln(out, &word)
	return cmd, word, err
}

// kill gives them no chance to clean up.
func kill(processes ...*exec.Cmd) {
	for _, cmd := range processes {
		if cmd != nil && cmd.Process.Kill() == nil {
			_ = cmd.Wait() // it reports the kill
		}
	}
}

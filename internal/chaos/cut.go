package chaos

import (
	"encoding/json"
	"log"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// cut asks a worker to break its own connections, again and again, whatever is in flight on them.
// No proxy could do that to one worker alone, since brokers and replica sets hand out their own addresses.
type cut struct {
	// BrokerPorts tell the broker's connections from the store's.
	BrokerPorts   []int
	Broker, Store bool
	Every, For    time.Duration
}

// obeyParent runs in a worker. Its input closes however the parent ends, and then so does the worker.
func obeyParent() {
	for input := json.NewDecoder(os.Stdin); ; {
		var c cut
		if input.Decode(&c) != nil {
			os.Exit(1)
		}
		broken := 0
		for end := time.Now().Add(c.For); time.Now().Before(end); time.Sleep(c.Every) {
			broken += c.breakSockets()
		}
		log.Printf("cut %d connections", broken)
	}
}

func (c cut) breakSockets() (broken int) {
	files, err := os.ReadDir("/dev/fd")
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range files {
		fd, _ := strconv.Atoi(file.Name())
		peer, _ := syscall.Getpeername(fd) // nil for what is no connection
		server, ok := peer.(*syscall.SockaddrInet4)
		if !ok {
			continue
		}
		if toBroker := slices.Contains(c.BrokerPorts, server.Port); toBroker && c.Broker || !toBroker && c.Store {
			if syscall.Shutdown(fd, syscall.SHUT_RDWR) == nil {
				broken++
			}
		}
	}
	return broken
}

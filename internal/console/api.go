package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/reprise/reprise/replay"
)

const (
	maxRequestBytes = 4 << 20
	// maxListed is how many dead letters or parked posts the page shows.
	maxListed = 200
	ioTimeout = 10 * time.Second
)

// line is one line of an answer. Those with progress come first, and the last has a value or an error.
type line[T any] struct {
	Progress *T     `json:"progress,omitempty"`
	Value    *T     `json:"value,omitempty"`
	Error    string `json:"error,omitempty"`
}

// action is one call of the API.
type action[In, Out any] func(ctx context.Context, client *replay.Client, in In, progress func(Out)) (Out, error)

func endpoint[In, Out any](c *Console, act action[In, Out]) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		if !c.authorized(request) {
			response.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(response, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		in, err := read[In](response, request)
		if err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
			return
		}
		response.Header().Set("Content-Type", "application/x-ndjson")
		control := http.NewResponseController(response)
		write := func(line line[Out]) { // a failure ends the request's context
			_ = control.SetWriteDeadline(time.Now().Add(ioTimeout))
			_ = json.NewEncoder(response).Encode(line)
			_ = control.Flush()
		}
		var out Out
		client, err := c.connect(request.Context())
		if err == nil {
			out, err = act(request.Context(), client, in, func(progress Out) { write(line[Out]{Progress: &progress}) })
		}
		if err != nil {
			write(line[Out]{Error: err.Error()})
		} else {
			write(line[Out]{Value: &out})
		}
	}
}

// read refuses an unknown field, since a mistyped dry_run or filter would send what nobody meant.
func read[In any](response http.ResponseWriter, request *http.Request) (in In, err error) {
	if request.Header.Get("Content-Type") != "application/json" { // which no form of another site can send
		return in, errors.New("the request must be application/json")
	}
	decoder := json.NewDecoder(http.MaxBytesReader(response, request.Body, maxRequestBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil {
		return in, fmt.Errorf("reading the request: %w", err)
	}
	return in, nil
}

func status(ctx context.Context, client *replay.Client, _ struct{}, _ func([]replay.Service)) ([]replay.Service, error) {
	return client.Status(ctx)
}

func trace(ctx context.Context, client *replay.Client, in struct{ ID replay.ID }, _ func(*replay.Flow)) (*replay.Flow, error) {
	return client.Trace(ctx, in.ID)
}

func runReplay(ctx context.Context, client *replay.Client, in json.RawMessage, progress func(replay.Result)) (replay.Result, error) {
	command, err := replay.Parse(in)
	if err == nil && command.Type != replay.TypeReplay {
		err = errors.New(`"type" must be "replay"`)
	}
	if err != nil {
		return replay.Result{}, err
	}
	return client.Replay(ctx, command, progress)
}

func cancelReplay(ctx context.Context, client *replay.Client, in struct{ Service, Job string }, _ func(replay.Result)) (replay.Result, error) {
	return client.Cancel(ctx, in.Service, in.Job, "cancelled in the console")
}

type listed[T any] struct {
	Items []T  `json:"items"`
	More  bool `json:"more"`
}

func listing[T any](each func(*replay.Client, context.Context, replay.Filter, func(T) error) error) action[replay.Filter, listed[T]] {
	return func(ctx context.Context, client *replay.Client, filter replay.Filter, _ func(listed[T])) (listed[T], error) {
		list := listed[T]{Items: []T{}}
		err := each(client, ctx, filter, func(item T) error {
			if list.More = len(list.Items) == maxListed; list.More {
				return replay.ErrEnough
			}
			list.Items = append(list.Items, item)
			return nil
		})
		return list, err
	}
}

func sending(send func(*replay.Client, context.Context, replay.Redrive) (replay.Tally, error)) action[replay.Redrive, replay.Tally] {
	return func(ctx context.Context, client *replay.Client, redrive replay.Redrive, _ func(replay.Tally)) (replay.Tally, error) {
		return send(client, ctx, redrive)
	}
}

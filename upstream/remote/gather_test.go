package remote

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatIsWrittenDuringAWriteLeavesInOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn := newGatheringConn(near)
		for _, piece := range []string{"first", "a", "b", "c"} {
			_, _ = conn.Write([]byte(piece))
			synctest.Wait()
		}
		_ = conn.Close()
		buffer := make([]byte, 64)
		for _, want := range []string{"first", "abc", ""} {
			if n, _ := far.Read(buffer); string(buffer[:n]) != want {
				t.Errorf("got %q, want %q", buffer[:n], want)
			}
		}
	})
}

func TestWritesWaitForAServerThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn, piece := newGatheringConn(near), make([]byte, 1<<10)
		var taken bytes.Buffer
		go func() {
			defer conn.Close()
			for i := range 1000 {
				piece[0] = byte(i)
				_, _ = io.MultiWriter(conn, &taken).Write(piece)
			}
		}()
		if synctest.Wait(); taken.Len() > 2*gatherBytes {
			t.Errorf("%d bytes wait", taken.Len())
		}
		if got, _ := io.ReadAll(far); len(got) != 1000<<10 || !bytes.Equal(got, taken.Bytes()) {
			t.Errorf("got %d bytes that differ from those written", len(got))
		}
	})
}

func TestEndOfEitherSideEndsAWaitingWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, want := range []error{net.ErrClosed, io.ErrClosedPipe} {
			near, far := net.Pipe()
			conn := newGatheringConn(near)
			time.AfterFunc(time.Second, func() { _ = map[error]net.Conn{net.ErrClosed: conn, io.ErrClosedPipe: far}[want].Close() })
			var err error
			for err == nil {
				_, err = conn.Write(make([]byte, gatherBytes))
			}
			if _, readErr := conn.Read(make([]byte, 1)); !errors.Is(err, want) || readErr == nil {
				t.Errorf("got %v and %v, want %v", err, readErr, want)
			}
		}
	})
}

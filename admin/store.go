package admin

import (
	"encoding/json"

	"github.com/brock/brock/internal/api"
)

func (s *server) reap(c *call) error {
	result, err := s.log.Reap(c.ctx)
	return reply(c, api.Reaped(result), err)
}

func (s *server) scrub(c *call) error { return s.log.Scrub(c.withProgress()) }

func (s *server) verify(c *call) error { return s.log.Verify(c.withProgress()) }

// backup reports its result in a trailer, because the HTTP status is sent before the result is known.
func (s *server) backup(c *call) error {
	c.replied = true
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Trailer", api.BackupTrailer)
	result := []byte("ok")
	if err := s.log.Backup(c.ctx, c.w); err != nil {
		failure, _ := api.ErrorOf(err)
		failure.Message = failure.Message[:min(len(failure.Message), 512)] // clients take only short trailers
		result, _ = json.Marshal(failure)                                  // Strings always marshal.
	}
	c.w.Header().Set(api.BackupTrailer, string(result))
	return nil
}

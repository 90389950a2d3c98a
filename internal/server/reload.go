package server

import (
	"errors"
	"slices"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export"
)

// Reload goes on under the config that load returns. If that or anything it
// names is bad, the old one stays, and doctor says so until a reload succeeds.
func (s *Server) Reload(load func() (*config.Config, error)) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	err := s.reload(load)
	if c := s.collector; c != nil {
		c.mu.Lock()
		c.badReload, c.cached.Now = err, 0
		c.mu.Unlock()
	} else if a, ok := s.part.(*analyzer); ok {
		a.mu.Lock()
		a.badReload = err
		a.mu.Unlock()
	}
	if err != nil {
		s.log.Error("the config was not reloaded, and the old one stays", "error", err)
	} else {
		s.log.Info("reloaded the config")
	}
	return err
}

func (s *Server) reload(load func() (*config.Config, error)) error {
	if s.collector == nil && s.part == nil {
		return errors.New("a capture is judged once, when it is read")
	}
	cfg, err := load()
	if err != nil {
		return err
	}
	plan, err := export.NewPlan(cfg)
	if err != nil {
		return err
	}
	settings := s.settings(cfg)
	if s.web.hasTLS() {
		if err := s.web.loadCertificate(settings); err != nil {
			return err
		}
	}
	if s.folder != nil {
		s.folder.SetRetention(retention(settings))
	} else if s.shared != nil {
		s.shared.SetRetention(sharedRetention(settings))
	}
	if s.part != nil {
		s.part.reconfigure(cfg, settings, plan)
	} else {
		s.collector.receiver.SetAllow(settings.Allow)
		s.collector.reconfigure(cfg, plan)
	}
	if keys := needRestart(s.started, settings); len(keys) > 0 {
		s.log.Warn("some settings change only with a restart", "keys", keys)
	}
	return nil
}

func (c *collector) reconfigure(cfg *config.Config, plan *export.Plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.config, c.plan = cfg, plan
	c.front.Reconfigure(cfg)
	c.analyzer.Reconfigure(cfg.Objectives, cfg)
	if !c.stopping {
		c.exports.Reconfigure(plan)
		c.front.Tap(c.exports.Tap())
	}
}

func needRestart(old, now config.Serve) (keys []string) {
	for key, same := range map[string]bool{
		"listen": slices.Equal(old.Listen, now.Listen), "http": old.HTTP == now.HTTP,
		"http_hosts": slices.Equal(old.HTTPHosts, now.HTTPHosts), "token_file": old.TokenFile == now.TokenFile,
		"tls_cert": (old.TLSCert == "") == (now.TLSCert == ""), "data": old.Data == now.Data,
		"xdp": old.XDP == now.XDP, "max_memory": old.MaxMemory == now.MaxMemory,
		"store": old.Store == now.Store, "role": old.Role == now.Role, "name": old.Name == now.Name,
		"collectors": slices.Equal(old.Collectors, now.Collectors), "dead_after": old.DeadAfter == now.DeadAfter,
	} {
		if !same {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

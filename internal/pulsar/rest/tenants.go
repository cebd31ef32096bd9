package rest

import (
	"context"
	"slices"
	"strings"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
)

func (h *handler) addTenants() {
	const tenantPath = "/admin/v2/tenants/{tenant}"
	h.add("GET /admin/v2/tenants", owners, h.listTenants)
	h.add("GET "+tenantPath, owners, h.getTenant)
	h.add("PUT "+tenantPath, owners, h.createTenant)
	h.add("DELETE "+tenantPath, owners, h.deleteTenant)
}

// tenantInfo's roles are not kept, since only tokens give rights.
type tenantInfo struct {
	AdminRoles      []string `json:"adminRoles"`
	AllowedClusters []string `json:"allowedClusters"`
}

// checkClusters takes one cluster by any name, which scripts have from their own set-up.
func checkClusters(clusters []string) error {
	if len(clusters) > 1 {
		return mapping.LeftOut("geo-replication, and so more than one cluster")
	}
	return nil
}

func (h *handler) listTenants(ctx context.Context, _ *call) (any, error) {
	tenants, _, err := h.Gateway.Namespaces(ctx)
	return tenants, err
}

// namespacesOf refuses a tenant that does not exist.
func (h *handler) namespacesOf(ctx context.Context, tenant string) ([]string, error) {
	tenants, namespaces, err := h.Gateway.Namespaces(ctx)
	if err == nil && !slices.Contains(tenants, tenant) {
		err = fault.New(fault.ErrNotFound, "tenant %.80q does not exist", tenant)
	}
	return slices.DeleteFunc(namespaces, func(namespace string) bool { return !strings.HasPrefix(namespace, tenant+"/") }), err
}

func (h *handler) getTenant(ctx context.Context, c *call) (any, error) {
	_, err := h.namespacesOf(ctx, c.PathValue("tenant"))
	return tenantInfo{AdminRoles: []string{}, AllowedClusters: []string{protocol.Cluster}}, err
}

func (h *handler) createTenant(ctx context.Context, c *call) (any, error) {
	var info tenantInfo
	if err := c.decode(&info); err != nil {
		return nil, err
	}
	if err := checkClusters(info.AllowedClusters); err != nil {
		return nil, err
	}
	tenant := c.PathValue("tenant")
	if _, err := h.namespacesOf(ctx, tenant); err == nil {
		return nil, fault.New(fault.ErrBusy, "tenant %s exists already", tenant)
	}
	return nil, h.Gateway.DeclareTenant(ctx, tenant, true)
}

func (h *handler) deleteTenant(ctx context.Context, c *call) (any, error) {
	tenant := c.PathValue("tenant")
	switch namespaces, err := h.namespacesOf(ctx, tenant); {
	case err != nil:
		return nil, err
	case len(namespaces) > 0:
		return nil, fault.New(fault.ErrBusy, "tenant %s still has namespaces", tenant)
	}
	return nil, h.Gateway.DeclareTenant(ctx, tenant, false)
}

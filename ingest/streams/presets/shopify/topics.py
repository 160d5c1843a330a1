"""The resource that each X-Shopify-Topic is about, where that is not the topic up to its slash and the body's `id`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Resource:
    # The parts of its id. Each is a path in the body, or several with `|` between them that are tried in turn.
    ids: tuple[str, ...] = ()
    # What its aggregate ids start with, if not the topic up to its slash.
    prefix: str = ""
    # Whether another shop may have one with the same id.
    is_per_shop: bool = False
    # Whether a global id such as gid://shopify/Company/1 is kept whole, and not cut down to its number.
    keeps_gid: bool = False


DEFAULT = Resource(("id",), keeps_gid=True)
_BY_GID = Resource(("admin_graphql_api_id",))
_ONE_PER_SHOP = Resource(is_per_shop=True)
_NOTIFICATION = None
_BILLING_CYCLE = Resource(("subscription_contract_id", "cycle_index"), "subscription_billing_cycles")
_FEED_PRODUCT = Resource(("productFeed.id", "product.id"), "product_feed_products")
_REDEEM_CODE = Resource(("redeem_code.id",), "discount_redeem_codes")
_SEGMENT_MEMBER = Resource(("segment_id", "customer_id"), "segment_members")
_FULFILLMENT_ORDERS = (
    *("fulfillment_order", "submitted_fulfillment_order", "original_fulfillment_order"),
    "fulfillment_order_merges.fulfillment_order",
)

# By the whole topic, or else by the topic up to its slash.
RESOURCES: dict[str, Resource | None] = {
    "app_purchases_one_time": Resource(("app_purchase_one_time.admin_graphql_api_id",)),
    "app_subscriptions": Resource(("app_subscription.admin_graphql_api_id",)),
    # It has the balance and no status, so it must not replace the subscription.
    "app_subscriptions/approaching_capped_amount": Resource(
        ("app_subscription.admin_graphql_api_id",), "app_subscription_balances"
    ),
    "bulk_operations": _BY_GID,
    "collection_listings": Resource(("collection_listing.collection_id",)),
    "companies": _BY_GID,
    "company_contact_roles": Resource(
        ("company_contact.admin_graphql_api_id", "company_location.admin_graphql_api_id", "company_contact_role.name")
    ),
    "company_contacts": _BY_GID,
    "company_locations": _BY_GID,
    "customer.joined_segment": _SEGMENT_MEMBER,
    "customer.left_segment": _SEGMENT_MEMBER,
    "customer_account_settings": _ONE_PER_SHOP,
    "customer_payment_methods": _BY_GID,
    "customers/purchasing_summary": Resource(("customerId",), "customers_purchasing_summary"),
    "customers_email_marketing_consent": Resource(("customer_id",)),
    "delivery_promise_settings": _ONE_PER_SHOP,
    # Automatic and code discounts may share a number.
    "discounts": Resource(("admin_graphql_api_id",), keeps_gid=True),
    "discounts/redeemcode_added": _REDEEM_CODE,
    "discounts/redeemcode_removed": _REDEEM_CODE,
    "fulfillment_holds": Resource(("fulfillment_hold.id",)),
    "fulfillment_orders": Resource(("|".join(f"{key}.id" for key in _FULFILLMENT_ORDERS),)),
    "inventory_levels": Resource(("inventory_item_id", "location_id")),
    "inventory_shipments": Resource(("id|shipment_id",), keeps_gid=True),
    "locales": Resource(("locale",), is_per_shop=True),
    "markets_backup_region": _ONE_PER_SHOP,
    # The id is a number, but a global id in a delete.
    "metafield_definitions": Resource(("id",)),
    "orders/edited": Resource(("order_edit.id",), "order_edits"),
    "orders/shopify_protect_eligibility_changed": Resource(("order_id",), "orders_shopify_protect"),
    "product_feeds/full_sync": _FEED_PRODUCT,
    "product_feeds/incremental_sync": _FEED_PRODUCT,
    "product_listings": Resource(("product_listing.product_id",)),
    # It lists what was removed, under the keys at which a return has its items.
    "returns/update": _NOTIFICATION,
    "scheduled_product_listings": Resource(("scheduled_product_listing.product_id",)),
    "subscription_billing_cycle_edits": _BILLING_CYCLE,
    "subscription_billing_cycles": _BILLING_CYCLE,
}

# A topic ends its resource if it ends in one of these.
ENDINGS = (
    *("/delete", "/destroy", "/disconnect", "/remove", "/revoke", "/redeemcode_removed"),
    *("app/uninstalled", "customer.left_segment", "fulfillment_holds/released"),
)
# The cycle goes on without its edit.
NOT_ENDINGS = ("subscription_billing_cycle_edits/delete",)

# The topics whose body has only some of the resource's keys.
PARTIAL = frozenset(
    f"{resource}/{action}"
    for resource, actions in {
        "returns": ("cancel", "close", "decline", "process", "reopen"),
        "inventory_shipments": (
            *("add_items", "mark_in_transit", "receive_items", "remove_items", "update_item_quantities"),
            "update_tracking",
        ),
        "inventory_transfers": (
            *("add_items", "cancel", "complete", "ready_to_ship", "remove_items", "update_item_quantities"),
        ),
    }.items()
    for action in actions
)

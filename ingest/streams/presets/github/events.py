"""The entity that each X-GitHub-Event is about. An event that is not listed is a notification."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Kind:
    """Its paths start at the body."""

    # What its aggregate ids start with.
    prefix: str
    # The entity's key in the body, or "" if the body is the entity.
    key: str
    # The parts of its id.
    ids: tuple[str, ...]
    # The latest of these is the version.
    times: tuple[str, ...]
    # Whether its stage stands in for a time that is not there. Only for what cannot come back once it has ended.
    is_staged: bool = False
    # Whether it has no time and can come back, so that the time in the delivery id is all that orders it.
    is_recurring: bool = False
    # The actions after which the entity is gone.
    endings: tuple[str, ...] = ("deleted",)
    # The actions that ask for something or tell of something else, and leave the entity as it is.
    notifications: tuple[str, ...] = ()


def _kind(prefix: str, key: str = "", id: str = "id", time: str = "updated_at") -> Kind:
    key = key or prefix
    return Kind(prefix, key, (f"{key}.{id}",), (f"{key}.{time}",))


def _alert(name: str) -> Kind:
    """Alerts are numbered within their repository, and have no `updated_at` until they change."""
    return Kind(name, "alert", ("repository.id", "alert.number"), ("alert.updated_at", "alert.created_at"))


def _package_version(key: str) -> Kind:
    return Kind(f"{key}_version", key, (f"{key}.package_version.id",), (f"{key}.updated_at", f"{key}.created_at"))


def _relation(prefix: str, key: str, ending: str, *ids: str) -> Kind:
    return Kind(prefix, key, ids, (), is_recurring=True, endings=(ending,))


_ORGANIZATION_MEMBER = _relation(
    "organization_member", "membership", "member_removed", "organization.id", "membership.user.id"
)
_SELF_NAMED = (
    *("check_suite", "deployment", "deployment_status", "installation", "milestone", "projects_v2"),
    *("projects_v2_item", "pull_request", "repository", "workflow_run"),
)
# These comments are numbered apart from those of issues.
_OTHER_COMMENTS = ("commit_comment", "discussion_comment", "pull_request_review_comment")
# What is transferred gets a new id in its new repository.
_DELETED_OR_TRANSFERRED = ("deleted", "transferred")

# The data of these events is the entity.
ENTITY_EVENTS = {
    **{name: _kind(name) for name in _SELF_NAMED},
    **{name: _kind(name, "comment") for name in _OTHER_COMMENTS},
    "check_run": replace(
        _kind("check_run"),
        times=("check_run.started_at", "check_run.completed_at"),
        is_staged=True,
        notifications=("requested_action", "rerequested"),
    ),
    "discussion": replace(_kind("discussion"), endings=_DELETED_OR_TRANSFERRED),
    "issue_comment": _kind("comment"),
    "issues": replace(_kind("issue"), endings=_DELETED_OR_TRANSFERRED),
    "label": replace(_kind("label"), is_staged=True),
    # A review may have no `updated_at`, but its dismissal updates the pull request.
    "pull_request_review": replace(
        _kind("review"), times=("review.updated_at", "review.submitted_at", "pull_request.updated_at")
    ),
    "release": replace(_kind("release"), is_staged=True),
    "team": replace(_kind("team"), is_staged=True, notifications=("added_to_repository", "removed_from_repository")),
    "workflow_job": replace(_kind("workflow_job"), times=(), is_staged=True),
}

# The data of these is the whole body, which says such things as whose alert it is or when a plan starts.
BODY_EVENTS = {
    **{name: _kind(name) for name in ("project", "project_card", "project_column", "projects_v2_status_update")},
    **{name: _kind(name, id="ghsa_id") for name in ("repository_advisory", "security_advisory")},
    **{name: _package_version(name) for name in ("package", "registry_package")},
    **{name: _alert(name) for name in ("dependabot_alert", "secret_scanning_alert")},
    "branch_protection_rule": _kind("branch_protection_rule", "rule"),
    "code_scanning_alert": replace(_alert("code_scanning_alert"), notifications=("appeared_in_branch",)),
    "deploy_key": replace(_kind("deploy_key", "key"), is_staged=True),
    # A cancelled plan or sponsorship can be taken up again under its id, so neither ends.
    "marketplace_purchase": replace(
        _kind("marketplace_purchase", id="account.id"),
        times=("effective_date",),
        notifications=("pending_change", "pending_change_cancelled"),
    ),
    "member": _relation("collaborator", "member", "removed", "repository.id", "member.id"),
    "membership": _relation("team_member", "member", "removed", "team.id", "member.id"),
    "merge_group": replace(
        _kind("merge_group"), ids=("repository.id", "merge_group.head_sha"), is_staged=True, endings=("destroyed",)
    ),
    "meta": _kind("hook"),
    "org_block": _relation("blocked_user", "blocked_user", "unblocked", "organization.id", "blocked_user.id"),
    "organization": replace(_kind("organization"), is_staged=True, notifications=("member_invited",)),
    "organization.member_added": _ORGANIZATION_MEMBER,
    "organization.member_removed": _ORGANIZATION_MEMBER,
    "page_build": replace(_kind("page_build", "build"), ids=("id",)),
    "personal_access_token_request": _kind("personal_access_token_request", time="created_at"),
    "pull_request_review_thread": replace(
        _kind("review_thread", "thread", id="node_id"), times=("updated_at", "pull_request.updated_at")
    ),
    "repository_ruleset": _kind("repository_ruleset"),
    "repository_vulnerability_alert": _kind("repository_vulnerability_alert", "alert", time="created_at"),
    "sponsorship": replace(
        _kind("sponsorship", id="node_id", time="created_at"),
        notifications=("pending_cancellation", "pending_tier_change"),
    ),
    # Each status replaces the last one of its commit and context.
    "status": Kind("status", "", ("repository.id", "sha", "context"), ("updated_at",)),
}

# By the event and its action, or else by the event.
KINDS = ENTITY_EVENTS | BODY_EVENTS

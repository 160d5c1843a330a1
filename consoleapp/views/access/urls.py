from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.urls import path

from consoleapp.access.roles import Role, needs
from consoleapp.views.access import audit, managing, signing_in
from ingest.apps import is_hosted

urlpatterns = [
    path("audit", audit.audit, name="audit"),
    path("access", managing.access, name="access"),
    path("access/users", managing.add_user, name="add-user"),
    path("access/users/<pk>/role", managing.set_role, name="set-role"),
    path("access/users/<pk>/password", managing.reset_password, name="reset-password"),
    path("access/users/<pk>/disable", managing.disable, name="disable-user"),
    path("access/users/<pk>/enable", managing.enable, name="enable-user"),
    path("access/tokens", managing.create_token, name="create-token"),
    path("access/tokens/<int:pk>/revoke", managing.revoke_token, name="revoke-token"),
]
# A host has its own sign-in. A second one would get round its throttle or its second factor.
_signing_in = [
    path("password", needs(Role.VIEWER)(signing_in.ChangePassword.as_view()), name="password"),
    path("sign-in", signing_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/<token>", signing_in.sign_in_link, name="sign-in-link"),
    path("first-admin/<token>", signing_in.first_admin, name="first-admin"),
    # Open, so that someone without a role can leave.
    path("sign-out", login_not_required(LogoutView.as_view(next_page="console:sign-in")), name="sign-out"),
]
urlpatterns += [] if is_hosted() else _signing_in

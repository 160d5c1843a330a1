from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.urls import path

from consoleapp.access import api, sign_in, views
from consoleapp.access.roles import Role, needs
from ingest.apps import is_hosted

urlpatterns = [
    path("access", views.access, name="access"),
    path("access/users", views.add_user, name="add-user"),
    path("access/users/<pk>/role", views.set_role, name="set-role"),
    path("access/users/<pk>/password", views.reset_password, name="reset-password"),
    path("access/users/<pk>/disable", views.disable, name="disable-user"),
    path("access/users/<pk>/enable", views.enable, name="enable-user"),
    path("access/tokens", views.create_token, name="create-token"),
    path("access/tokens/<int:pk>/revoke", views.revoke_token, name="revoke-token"),
]
# A host has its own sign-in. A second one would get round its throttle or its second factor.
_signing_in = [
    path("password", needs(Role.VIEWER)(sign_in.ChangePassword.as_view()), name="password"),
    path("sign-in", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/<token>", sign_in.sign_in_link, name="sign-in-link"),
    path("first-admin/<token>", sign_in.first_admin, name="first-admin"),
    # Open, so that someone without a role can leave.
    path("sign-out", login_not_required(LogoutView.as_view(next_page="console:sign-in")), name="sign-out"),
]
urlpatterns += [] if is_hosted() else _signing_in
routers = [("", api.router)]
